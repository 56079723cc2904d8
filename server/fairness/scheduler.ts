import { MAX_CONTENDED_KEYS } from '../../core/fairness/contended-keys.js';
import type { Tenant } from '../../core/fairness/line.js';
import { CONTENDED_MS, hasLines, type Ticket } from '../../core/fairness/ticket.js';
import { longestWaitMs } from '../../core/fairness/waits.js';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import { type Renewal, tokensIn } from '../../core/leases/terms.js';
import type { CallTerms } from '../../core/limits/call-terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { counterId, DRAW, type Step, type Store, step, type Verdict } from '../../core/limits/step.js';
import type { KeyId } from '../../proto/gen/weir/v1/limiter.js';
import type { Adjustment } from '../../proto/gen/weir/v1/peer.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import type { BanList } from '../bans/ban-list.js';
import type { ClusterView } from '../cluster/view.js';
import type { DrawShares, Holders } from '../leases/allocator.js';
import { type Answer, Call } from './call.js';
import { KeyScheduler, type SchedulerHost } from './key-scheduler.js';

/** On one node. Past half of it, only a tenant with few waiters may add one, so that a flood locks nobody out. */
const MAX_WAITERS = 200_000;
const FEW_WAITERS = 100;
const SWEEP_MS = CONTENDED_MS / 3;
/** A line is forgotten once it has had no call for this long. */
const IDLE_MS = 2 * CONTENDED_MS;
/** The holders of a key's leases are one tenant, which weighs as much as all of them. Its name is too long for a call to give. */
const LEASE_HOLDERS: string = '(leases)'.padEnd(MAX_KEY_LENGTH + 1);
/** They draw about this often while the key is overloaded. */
const DRAW_MS = 50;

const NOTHING = (): void => {};

/** Calls on different plans have different limits, so each plan has a line of its own. */
function lineId(rule: string, key: string, terms?: CallTerms): string {
  const id = counterId(rule, key);
  return terms ? `${JSON.stringify([terms.plan, terms.limit, terms.anchor])}${id}` : id;
}

const countsAlike = (a: Limit, b: Limit): boolean =>
  a.limit === b.limit && a.perMs === b.perMs && a.capacity === b.capacity && a.traits === b.traits;

/** The lines of the contended keys that this node owns. */
export class Scheduler implements SchedulerHost, DrawShares {
  readonly clock: Clock;
  private readonly lines = new Map<string, KeyScheduler>();
  private readonly sweeper: Timer;
  private waiters = 0;

  /** `announce` tells every node that a key's calls are to come here. */
  constructor(
    private readonly view: ClusterView,
    readonly store: Store,
    private readonly bans: BanList,
    private readonly announce: (id: KeyId) => void,
  ) {
    this.clock = view.localClock;
    this.sweeper = this.clock.every(SWEEP_MS, () => this.sweep());
    view.on('rules', () => this.followRules());
  }

  /** The ticket's own step must name its tenant. */
  submit(ticket: Ticket, answer: Answer): () => void {
    const { limit, key, flow } = ticket.steps[ticket.index]!;
    const id = lineId(limit.rule, key, limit.terms);
    let scheduler = this.lines.get(id);
    // Half of the room is kept for keys that callers wait for.
    if (!scheduler && this.lines.size < MAX_CONTENDED_KEYS / (ticket.waitMs > 0 ? 1 : 2)) {
      scheduler = new KeyScheduler(limit, key, this);
      this.lines.set(id, scheduler);
    }
    const call = new Call(ticket, flow?.tenant ?? '', this.clock.now() + longestWaitMs(ticket), answer);
    if (scheduler === undefined || call.cost > limit.capacity) {
      answer(undefined);
      return NOTHING;
    }
    scheduler.submit(call);
    return () => scheduler.cancel(call);
  }

  /** A charge has been settled, or a permit released or renewed. */
  adjust({ rule, key, terms, tenant: name, priority, charged, chargedAt, cost, renewedAt }: Adjustment): void {
    const scheduler = this.lines.get(lineId(rule, key, terms));
    if (scheduler === undefined) return;
    const { line, permits } = scheduler;
    const now = this.clock.now();
    if (line.limit.concurrent) {
      const holder = permits.remove(name, charged, chargedAt, now);
      if (cost > 0) permits.add(holder ?? line.tenantOf(name, priority, now), cost, renewedAt || chargedAt, now);
    } else {
      const tenant = line.find(name, priority);
      if (tenant) line.adjust(tenant, cost - charged);
    }
    if (cost < charged) scheduler.wake();
  }

  /** The key has been reset, paused or resumed. */
  wake(rule: string, key: string): void {
    for (const each of this.linesOf(rule, key)) each.wake();
  }

  /** Its own line, and that of each plan that its calls name. */
  linesOf(rule: string, key: string): KeyScheduler[] {
    if (this.view.rules.limits.get(rule)?.limitFor(key).varies) {
      return [...this.lines.values()].filter((each) => each.key === key && each.line.limit.rule === rule);
    }
    const own = this.lineOf(rule, key);
    return own ? [own] : [];
  }

  lineOf(rule: string, key: string): KeyScheduler | undefined {
    return this.lines.size === 0 ? undefined : this.lines.get(lineId(rule, key));
  }

  isContended(rule: string, key: string): boolean {
    return this.lineOf(rule, key)?.isContended === true;
  }

  restrict(draw: Step, holders: Holders): Step {
    const { limit, key, cost } = draw;
    // A lease ignores priorities, so such a key is leased only up to half of its limit, and its line shares the rest.
    const reserve = limit.priorities ? Math.max(draw.reserve, limit.capacity / 2) : draw.reserve;
    const scheduler = cost > 0 ? this.lineOf(limit.rule, key) : undefined;
    if (scheduler === undefined) return reserve === draw.reserve ? draw : step(limit, key, DRAW, cost, reserve);
    const now = this.clock.now();
    const tenant = scheduler.line.tenantOf(nameOf(holders), undefined, now);
    tenant.priority.tenants.reweigh(tenant, Math.max(1, holders.size));
    scheduler.line.ask(tenant, claimOf(draw), 0, now);
    return step(limit, key, DRAW, cost, Math.max(reserve, Math.ceil(scheduler.threshold(tenant, 0, false, now))));
  }

  drew(draw: Step, { drawn }: Verdict, holders: Holders): void {
    const line = this.lineOf(draw.limit.rule, draw.key)?.line;
    const tenant = line?.find(nameOf(holders), undefined);
    if (!line || !tenant) return;
    const now = this.clock.now();
    if (drawn > 0) line.serve(tenant, drawn, now);
    if (drawn < draw.cost && draw.limit.traits.bucket && !draw.limit.priorities)
      line.refuse(tenant, claimOf(draw), now, now);
  }

  returned({ rule, key, returned }: Renewal, holders: Holders): void {
    const line = this.lineOf(rule, key)?.line;
    const tenant = line?.find(nameOf(holders), undefined);
    if (line && tenant) line.adjust(tenant, -Math.min(returned, line.limit.capacity));
  }

  pauseLeftMs(rule: string, key: string): number {
    return this.bans.pauseLeftMs(rule, key);
  }

  current(steps: readonly Step[]): readonly Step[] {
    return steps.map((s) => {
      const limit = this.limitNow(s.limit, s.key) ?? s.limit;
      return limit === s.limit ? s : { ...s, limit };
    });
  }

  hasRoomFor(tenant: Tenant): boolean {
    return this.waiters < MAX_WAITERS / (tenant.waiters < FEW_WAITERS ? 1 : 2);
  }

  contended({ line, key }: KeyScheduler): void {
    this.announce({ rule: line.limit.rule, key });
  }

  counted(waiters: number): void {
    this.waiters += waiters;
  }

  close(): void {
    this.sweeper.cancel();
  }

  private limitNow({ rule, terms }: Limit, key: string): Limit | undefined {
    return this.view.rules.limits.get(rule)?.limitFor(key, terms);
  }

  /** Where a limit has changed, the waiters are sent back to try under the new one. */
  private followRules(): void {
    for (const [id, scheduler] of this.lines) {
      const { line, key } = scheduler;
      const limit = this.limitNow(line.limit, key);
      if (limit && hasLines(limit) && countsAlike(limit, line.limit)) {
        line.limit = limit;
      } else {
        this.lines.delete(id);
        scheduler.dissolve();
      }
    }
  }

  private sweep(): void {
    const now = this.clock.now();
    for (const [id, scheduler] of this.lines) {
      if (scheduler.line.waiters > 0) scheduler.contendedAt = now;
      if (now - scheduler.contendedAt <= SWEEP_MS) this.contended(scheduler);
      else if (scheduler.idle && now - scheduler.usedAt > IDLE_MS) this.lines.delete(id);
    }
  }
}

/** What to keep for the holders' next draw. */
function claimOf({ limit, cost }: Step): number {
  return Math.ceil(Math.min(cost, tokensIn(limit, DRAW_MS), limit.capacity / 4));
}

/** A lone holder is the tenant that its other calls are, or it would have to leave room for itself. */
function nameOf(holders: Holders): string {
  return holders.size === 1 ? holders.keys().next().value! : LEASE_HOLDERS;
}
