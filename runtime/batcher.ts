import type { Step, Store, Verdict } from '../core/limits/step.js';
import { type Clock, systemClock } from './clock.js';
import { Outbox } from './outbox.js';

export interface Waiter {
  /** Its verdicts start at `offset`. `startedAt` is no later than the moment that the store decided. */
  answer(verdicts: readonly Verdict[], offset: number, startedAt: number): void;
  fail(error: unknown): void;
}

/**
 * Bounds on the size, in steps, at which a batch leaves before the turn ends. A smaller one is not worth a message of its
 * own; a larger one holds Redis for over a millisecond.
 */
const SMALLEST = 64;
const LARGEST = 256;
/** A store in memory answers at once, so callers in a loop would starve all else. One answer in so many waits a turn. */
const YIELD_EVERY = 16;

async function afterTurn<T>(work: Promise<T>, clock: Clock): Promise<T> {
  return (await Promise.all([work, new Promise<void>((resolve) => clock.afterTurn(resolve))]))[0];
}

/**
 * Gathers the steps of one turn of the event loop into one call. A batch that has grown as large as all those
 * in flight leaves at once: with two under way, the client, the node and Redis work at the same time.
 */
export class Batcher implements Store {
  private steps: Step[] = [];
  private readonly waiters: Outbox<Waiter>;
  /** Where each waiter's steps start. */
  private offsets: number[] = [];
  private startedAt = 0;
  /** Steps that have been sent and not answered. */
  private inFlight = 0;
  private batches = 0;
  /** The last batch held one call. */
  private lone = false;

  constructor(
    private readonly send: (steps: readonly Step[], startedAt: number) => Promise<Verdict[]>,
    private readonly clock: Clock = systemClock,
  ) {
    this.waiters = new Outbox(clock, (waiters) => this.dispatch(waiters));
  }

  /** `startedAt` is for a call that has already used some of its time. */
  add(steps: readonly Step[], waiter: Waiter, startedAt?: number): void {
    if (this.waiters.size === 0) this.startedAt = this.clock.now();
    if (startedAt !== undefined) this.startedAt = Math.min(this.startedAt, startedAt);
    this.offsets.push(this.steps.length);
    for (const s of steps) this.steps.push(s);
    // Calls that come one at a time would wait out the turn for nothing.
    this.waiters.add(waiter, this.lone && this.inFlight === 0);
    if (this.steps.length >= Math.min(LARGEST, Math.max(SMALLEST, this.inFlight))) this.flush();
  }

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    if (steps.length === 0) return Promise.resolve([]);
    return new Promise((resolve, fail) => {
      this.add(steps, { answer: (verdicts, offset) => resolve(verdicts.slice(offset, offset + steps.length)), fail });
    });
  }

  flush(): void {
    this.waiters.flush();
  }

  private dispatch(waiters: readonly Waiter[]): void {
    const { steps, offsets, startedAt } = this;
    this.steps = [];
    this.offsets = [];
    this.inFlight += steps.length;
    this.lone = waiters.length === 1;
    let answer = this.send(steps, startedAt);
    if (++this.batches % YIELD_EVERY === 0) answer = afterTurn(answer, this.clock);
    answer.then(
      (verdicts) => {
        this.inFlight -= steps.length;
        for (let i = 0; i < waiters.length; i++) waiters[i]!.answer(verdicts, offsets[i]!, startedAt);
      },
      (error) => {
        this.inFlight -= steps.length;
        for (const waiter of waiters) waiter.fail(error);
      },
    );
  }
}
