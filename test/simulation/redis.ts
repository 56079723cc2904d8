import { applySteps, type CounterTable } from '../../core/limits/apply-steps.js';
import type { Counter } from '../../core/limits/counter.js';
import { BACKDATE, counterId, forEachCharge, type Step, type Verdict } from '../../core/limits/step.js';
import { within } from '../../runtime/deadline.js';
import { NotRun, type Partition, type Probe, type SharedStore, type Stamp } from '../../server/store/partition.js';
import { clockOf, EPOCH } from './clock.js';
import { Pipe } from './network.js';
import { Process, world } from './world.js';

export const STORE_TIMEOUT_MS = 100;
const PATIENCE_MS = 1000;
/** The script keeps each counter this much longer than its usage. */
const SPARE_MS = 2000;

interface Data {
  readonly counters: Map<string, { counter: Counter; expiresAt: number }>;
  readonly receipts: Map<number, { first: number; last: number }>;
}

/** The shipped arithmetic behind a network, with the receipts of lua/call.lua and books of what it has issued. */
export class Redis implements CounterTable {
  readonly process = new Process('redis');
  /** Replace it to lose data. */
  data: Data = { counters: new Map(), receipts: new Map() };
  /** Tokens given out and not handed back, by counter. */
  readonly issued = new Map<string, number>();
  calls = 0;
  steps = 0;
  private connections = 0;

  get(id: string): Counter | undefined {
    const stored = this.data.counters.get(id);
    return stored && stored.expiresAt > EPOCH + world.now ? { ...stored.counter } : undefined;
  }

  set(id: string, counter: Counter, now: number, keepMs: number): void {
    this.data.counters.set(id, { counter, expiresAt: now + keepMs + SPARE_MS });
  }

  pin(id: string, _now: number, until: number): void {
    const stored = this.get(id) && this.data.counters.get(id);
    if (stored) stored.expiresAt = Math.max(stored.expiresAt, until);
  }

  snapshot(): Data {
    // A counter's algorithm is code, which cannot be cloned and never changes.
    const counters = [...this.data.counters].map(([id, { counter, expiresAt }]) => {
      const { algorithm, ...usage } = counter;
      return [id, { counter: { algorithm, ...structuredClone(usage) }, expiresAt }] as const;
    });
    return { counters: new Map(counters), receipts: new Map(this.data.receipts) };
  }

  /** A connection from the current process. */
  connect(): SharedStore {
    const node = this.connections++;
    const clock = clockOf(world.current);
    const [out, back] = [new Pipe(world.current, this.process), new Pipe(this.process, world.current)];
    // As in TCP, no call overtakes one that a cut has stopped. The node gives that one up, and then connects anew.
    let stoppedUntil = 0;
    const call = <T>(timeoutMs: number, serve: () => T): Promise<T> => {
      const answer = new Promise<T>((resolve, reject) => {
        if (world.now < stoppedUntil) return;
        if (this.process.cutOff > 0) stoppedUntil = world.now + STORE_TIMEOUT_MS;
        out.send(() => {
          try {
            const result = serve();
            back.send(() => resolve(result));
          } catch (error) {
            back.send(() => reject(error));
          }
        });
      });
      return within(timeoutMs, 'Redis', answer, clock);
    };
    const partition: Partition = {
      // Short, since no connection is ever made anew here to tell that Redis is back.
      probe: (stamp) => call(4 * STORE_TIMEOUT_MS, () => this.sign(node, stamp)),
      send: (steps, stamp, patient) =>
        call(patient ? PATIENCE_MS : STORE_TIMEOUT_MS, () => {
          this.sign(node, stamp);
          return { verdicts: this.apply(steps), stamped: true };
        }),
    };
    const ids = () => [...this.data.counters.keys()];
    return {
      partitions: [partition],
      timeoutMs: STORE_TIMEOUT_MS,
      forget: () => Promise.reject(new Error('the simulation resets no key')),
      async *scan() {
        yield await call(PATIENCE_MS, ids);
      },
    };
  }

  apply(steps: readonly Step[]): Verdict[] {
    this.calls++;
    this.steps += steps.length;
    const now = EPOCH + world.now;
    const verdicts = applySteps(this, steps, now);
    for (const [i, { limit, key }] of steps.entries())
      this.pin(counterId(limit.rule, key), now, now + verdicts[i]!.resetMs);
    forEachCharge(steps, verdicts, ({ limit, key, operation }, tokens) => {
      const id = counterId(limit.rule, key);
      if (operation !== BACKDATE) this.issued.set(id, (this.issued.get(id) ?? 0) + tokens);
    });
    return verdicts;
  }

  private sign(node: number, { sequence, confirmed, notAfter }: Stamp): Probe {
    const clock = EPOCH + world.now;
    const { first, last } = this.data.receipts.get(node) ?? { first: 0, last: 0 };
    const empty = this.data.receipts.size === 0;
    if (clock > notAfter) throw new NotRun('late', 'too late');
    if (last < confirmed) throw new NotRun('lost', 'data is missing');
    this.data.receipts.set(node, { first: sequence > last + 1 ? sequence : first, last: Math.max(sequence, last) });
    return { clock, firstRun: first, lastRun: last, empty };
  }
}
