import { useEffect, useState } from 'preact/hooks';
import type { WeirError } from '../../../core/error.js';

const POLL_MS = 1000;

export interface Polled<T> {
  /** The last good answer, which outlives a failure. */
  value?: T;
  at?: number;
  error?: WeirError;
}

/** Calls `load` each second while the tab shows, one call at a time, and at once when `turn` changes. */
export function usePoll<T>(load: (last: T | undefined) => Promise<T>, turn: unknown): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    let last: T | undefined;
    let stopped = false;
    async function poll(): Promise<void> {
      if (stopped) return;
      const startedAt = Date.now();
      if (!document.hidden) {
        try {
          last = await load(last);
          if (!stopped) setPolled({ value: last, at: Date.now() });
        } catch (error) {
          if (!stopped) setPolled((before) => ({ ...before, error: error as WeirError }));
        }
      }
      setTimeout(poll, Math.max(POLL_MS / 4, startedAt + POLL_MS - Date.now()));
    }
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
