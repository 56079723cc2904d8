import type { Weir } from '../../../client/api.js';
import type { Decision } from '../../../core/limits/decision.js';
import { counterId } from '../../../core/limits/step.js';
import { admissionsOf, bucketExcess, windowExcess } from '../../rig/fairness/figures.js';
import { type Answer, type Call, type Capacity, CLIENTS, PRIORITIES, type Span } from '../../rig/fairness/traffic.js';
import { EPOCH } from '../clock.js';
import { Cluster, connect, type Node, spawn } from '../cluster.js';
import { type Process, world } from '../world.js';

export const ALGORITHMS = [
  'token-bucket',
  'leaky-bucket',
  'sliding-window',
  'sliding-log',
  'fixed-window',
  'concurrency',
] as const;
export type Algorithm = (typeof ALGORITHMS)[number];

/** By now the shards have owners and every client is connected. */
export const START = 1500;
const RULE = 'shared';
const DEADLINE_MS = 250;
/** The longest way of an answer from the store to its caller, with the drift of a client's clock, while nothing fails. */
const LAG_MS = 20;

export interface Cancellable extends Call {
  readonly cancelAfterMs?: number;
}

/** Twenty clients on three nodes, which call one key. A permit is held for a period, so it is a rate too. */
export class Fleet {
  readonly cluster: Cluster;
  readonly answers: Answer[] = [];
  cancelled = 0;
  /** The longest that a call went unanswered past its deadline. */
  private lateMs = 0;
  private readonly unanswered = new Set<Call>();
  private readonly clients: { process: Process; weir?: Weir }[];
  private held = 0;
  private mostHeld = 0;

  constructor(
    private readonly algorithm: Algorithm,
    private readonly capacity: Capacity,
    prioritized = false,
  ) {
    const { limit, perMs } = capacity;
    const rule =
      algorithm === 'concurrency'
        ? { concurrency: limit, expiresAfter: '3s' }
        : { algorithm, limit, per: `${perMs}ms` };
    this.cluster = new Cluster(3, { limits: { [RULE]: prioritized ? { ...rule, priorities: PRIORITIES } : rule } });
    const { addresses } = this.cluster;
    this.clients = Array.from({ length: CLIENTS }, (_, i) => ({ process: spawn(`client${i}`, 25) }));
    for (const client of this.clients) {
      world.at(world.between(100, 300), client.process, async () => {
        client.weir = await connect(addresses);
      });
    }
  }

  get owner(): Node {
    const { nodes } = this.cluster;
    return nodes.find(({ view }) => view.ownerIdOf(counterId(RULE, '')) === view.id)!;
  }

  plan(calls: readonly Cancellable[]): void {
    for (const call of calls) world.at(call.at, this.clients[call.client]!.process, () => this.call(call));
  }

  pauseAt(at: number, ms: number): void {
    const client = world.pick(this.clients);
    world.at(at, client.process, () => client.weir!.pause(RULE, '', ms));
  }

  /** Runs until calls made up to `until` are all due, and gives what any mix of calls must not show. */
  async run(until: number, maxWaitMs: number | undefined, fault?: Span): Promise<string[]> {
    await world.run(until + this.patienceMs(maxWaitMs) + 100, () => {});
    const during = ({ askedAt, answeredAt }: Answer) => fault && answeredAt >= fault.from && askedAt < fault.until;
    const degraded = this.answers.filter((answer) => answer.degraded && !during(answer)).length;
    // A hung node may sit on an answer for as long as it hangs.
    const excess = this.excess((answer) => (during(answer) ? Number.POSITIVE_INFINITY : LAG_MS));
    return [
      excess > 0 && `promise 1: ${excess} tokens over the limit`,
      this.unanswered.size > 0 && `promise 4: ${this.unanswered.size} calls got no answer`,
      this.lateMs > 0 && `promise 4: a call was answered ${this.lateMs.toFixed(0)} ms past its deadline`,
      degraded > 0 && `promise 4: ${degraded} decisions were degraded while nothing was down`,
    ].filter((failure) => failure !== false);
  }

  private patienceMs(maxWaitMs: number | undefined): number {
    // With no `maxWaitMs`, a call still waits for its turn in a leaky bucket, behind a full queue and one costly call.
    const waitMs = maxWaitMs ?? (this.algorithm === 'leaky-bucket' ? 1.2 * this.capacity.perMs : 0);
    return waitMs + DEADLINE_MS + LAG_MS;
  }

  private excess(lagMs: (answer: Answer) => number): number {
    const { algorithm, capacity } = this;
    if (algorithm === 'concurrency') return this.mostHeld - capacity.limit;
    const admissions = admissionsOf(this.answers, lagMs);
    if (algorithm.endsWith('bucket')) return bucketExcess(admissions, capacity, START);
    const periodOf = (time: number) => time - ((EPOCH + time) % capacity.perMs);
    return windowExcess(admissions, capacity, algorithm === 'fixed-window' ? periodOf : undefined);
  }

  private async call(call: Cancellable): Promise<void> {
    const { cost, tenant, priority, maxWaitMs, cancelAfterMs } = call;
    const weir = this.clients[call.client]!.weir!;
    const askedAt = world.now;
    const abort = cancelAfterMs === undefined ? undefined : new AbortController();
    if (abort) world.at(askedAt + cancelAfterMs!, world.current, () => abort.abort('cancelled'));
    const options = { cost, tenant, priority, maxWaitMs, signal: abort?.signal };
    this.unanswered.add(call);
    try {
      const { allowed, degraded } = await (this.algorithm === 'concurrency'
        ? weir.permit(RULE, '', options).then((permit) => this.hold(permit))
        : weir.acquire(RULE, '', options));
      world.note(Number(allowed));
      this.answers.push({ ...call, askedAt, answeredAt: world.now, allowed, degraded, local: world.now === askedAt });
    } catch (error) {
      if (error !== 'cancelled') throw error;
      this.cancelled++;
    }
    this.unanswered.delete(call);
    const dueMs = Math.min(this.patienceMs(maxWaitMs), (cancelAfterMs ?? Number.POSITIVE_INFINITY) + LAG_MS);
    this.lateMs = Math.max(this.lateMs, world.now - askedAt - dueMs);
  }

  private hold(permit: Decision & { release(): void }): Decision {
    if (!permit.allowed) return permit;
    const counted = permit.degraded ? 0 : permit.cost;
    this.held += counted;
    this.mostHeld = Math.max(this.mostHeld, this.held);
    world.at(world.now + this.capacity.perMs, world.current, () => {
      this.held -= counted;
      permit.release();
    });
    return permit;
  }
}
