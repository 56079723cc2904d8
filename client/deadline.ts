import { WeirError } from '../core/error.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

/**
 * Runs `expire` after `ms`, unless the function returned is called first. After a stall of this process,
 * timers fire before sockets are read, so it waits one more turn for an answer that has already arrived.
 */
export function deadline(ms: number, expire: () => void): () => void {
  let turn: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    turn = setImmediate(expire);
  }, ms);
  return () => {
    clearTimeout(timer);
    clearImmediate(turn);
  };
}

export function within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = deadline(ms, () => reject(new WeirError('unavailable', `${what} did not answer in time`)));
    work.then(resolve, reject).finally(cancel);
  });
}
