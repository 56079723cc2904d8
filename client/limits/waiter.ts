import type { Decision } from '../../core/limits/decision.js';
import type { Timer } from '../../runtime/clock.js';
import type { Check } from './check.js';

export interface WaitOptions {
  /** Waits in line for tokens for up to this long before refusing. */
  maxWaitMs?: number | undefined;
  /** Gives up the wait: the call rejects with the signal's reason and is not charged. */
  signal?: AbortSignal | undefined;
}

export interface Waiter {
  readonly checks: readonly Check[];
  /** False if it has no `maxWaitMs`. It then waits only for its turn in a leaky bucket's queue. */
  readonly waits: boolean;
  /** When it stops waiting, and when its caller is gone. */
  readonly until: number;
  readonly goneAt: number;
  readonly resolve: (decision: Decision) => void;
  readonly reject: (error: unknown) => void;
  queue: WaitQueue | undefined;
  /** Set while it is in the fleet's line. */
  ticket: number | undefined;
  /** Its last try takes a place in a leaky bucket only just before its turn. */
  paced: boolean;
  trying: boolean;
  done: boolean;
  timer: Timer | undefined;
}

/** This client's callers that wait for one key. */
export interface WaitQueue {
  readonly id: string;
  readonly waiters: Set<Waiter>;
  /** Those that have no ticket. They take turns to try again, first come first served. */
  readonly retrying: Set<Waiter>;
  serving: boolean;
  /** No ticket is asked for until then, since one was declined. */
  declinedUntil: number;
  refusal: Decision;
  retryAt: number;
  wake: () => void;
}

/** The queue's refusal was made for another caller, whose cost, tenant and other keys must not show. */
export function refusalFor({ checks }: Waiter, queue: WaitQueue, now: number): Decision {
  const { checks: _, crossed: __, flow: ___, ...refusal } = queue.refusal;
  const cost = checks.find(({ rule, key }) => rule === refusal.rule && key === refusal.key)?.cost ?? 1;
  const own = { ...refusal, cost, retryAfterMs: Math.max(1, Math.ceil(queue.retryAt - now)) };
  return checks.length > 1 ? { ...own, checks: [own] } : own;
}

/** The first of those who retry, and as many after it as `spare` tokens will cover. */
export function frontOf({ retrying }: WaitQueue, spare: number, most: number): Waiter[] {
  const front: Waiter[] = [];
  let left = spare;
  for (const waiter of retrying) {
    left -= Math.max(...waiter.checks.map((check) => check.cost ?? 1));
    if (front.length > 0 && (left < 0 || front.length === most)) break;
    front.push(waiter);
  }
  return front;
}
