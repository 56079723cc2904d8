import { useEffect, useState } from 'preact/hooks';
import type { WeirError } from '../../../core/error.js';

const POLL_MS = 1000;

export interface Polled<T> {
  /** The last good answer, which outlives a failure. */
  value?: T;
  at?: number;
  error?: WeirError;
  /** The last call failed, or an answer is overdue. A node that hangs gives no error for seconds. */
  stale?: boolean;
}

/** Calls `load` every so often while the tab shows, one call at a time, and at once when `turn` changes. */
export function usePoll<T>(load: (last: T | undefined) => Promise<T>, turn: unknown, everyMs = POLL_MS): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    let last: T | undefined;
    let stopped = false;
    let next: ReturnType<typeof setTimeout> | undefined;
    let overdue: ReturnType<typeof setTimeout> | undefined;
    const update = (change: Polled<T>): void => {
      if (!stopped) setPolled((before) => ({ ...before, ...change }));
    };
    const expectAnswer = (): void => {
      clearTimeout(overdue);
      overdue = setTimeout(() => update({ stale: true }), 2 * everyMs);
    };
    async function poll(): Promise<void> {
      clearTimeout(next);
      document.removeEventListener('visibilitychange', poll);
      if (stopped) return;
      if (document.hidden) return document.addEventListener('visibilitychange', poll);
      const startedAt = performance.now();
      try {
        last = await load(last);
        if (!stopped) setPolled({ value: last, at: Date.now() });
        expectAnswer();
      } catch (error) {
        update({ error: error as WeirError, stale: true });
      }
      next = setTimeout(poll, Math.max(everyMs / 4, startedAt + everyMs - performance.now()));
    }
    expectAnswer();
    void poll();
    return () => {
      stopped = true;
    };
  }, [turn]);
  return polled;
}

export interface Action {
  readonly busy: boolean;
  readonly error: WeirError | undefined;
  run(work: () => Promise<void>): Promise<void>;
}

/** One change at a time, with its failure kept for showing. */
export function useAction(): Action {
  const [{ busy, error }, set] = useState<{ busy: boolean; error?: WeirError }>({ busy: false });
  async function run(work: () => Promise<void>): Promise<void> {
    if (busy) return;
    set({ busy: true });
    try {
      await work();
      set({ busy: false });
    } catch (failure) {
      set({ busy: false, error: failure as WeirError });
    }
  }
  return { busy, error, run };
}
