import { useLayoutEffect, useState } from 'preact/hooks';

/** State that outlives the components that show it. */
export class Shared<T> {
  readonly watchers: Set<() => void> = new Set();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const watcher of this.watchers) watcher();
  }
}

export function useShared<T>(shared: Shared<T>): T {
  const [, set] = useState(shared.value);
  useLayoutEffect(() => {
    const watcher = (): void => set(shared.value);
    shared.watchers.add(watcher);
    return () => void shared.watchers.delete(watcher);
  }, [shared]);
  return shared.value;
}
