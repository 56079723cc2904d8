import { type Clock, systemClock, type Timer } from './clock.js';

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Returns a function that stops it. Any number of calls can share a signal, which gets one listener for all. */
export function onAbort(signal: AbortSignal, watcher: () => void): () => void {
  const all = watchers.get(signal) ?? watch(signal);
  all.add(watcher);
  return () => all.delete(watcher);
}

function watch(signal: AbortSignal): Set<() => void> {
  const all = new Set<() => void>();
  watchers.set(signal, all);
  signal.addEventListener(
    'abort',
    () => {
      for (const watcher of all) watcher();
    },
    { once: true },
  );
  return all;
}

/** As `work`, but it rejects as soon as the signal aborts. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    work.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)));
  });
}

export function pause(ms: number, signal: AbortSignal | undefined, clock: Clock = systemClock): Promise<void> {
  let timer: Timer;
  const passed = new Promise<void>((resolve) => {
    timer = clock.after(ms, resolve);
  });
  return unlessAborted(passed, signal).finally(() => timer.cancel());
}
