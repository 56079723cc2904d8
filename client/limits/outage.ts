import type { Lease } from '../../core/leases/lease.js';
import { applySteps } from '../../core/limits/apply-steps.js';
import type { Limit } from '../../core/limits/limit.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { evenShare, type Fleet, lastShare } from '../../core/limits/outage-share.js';
import { recharge } from '../../core/limits/recharge.js';
import {
  BACKDATE,
  counterId,
  forEachCharge,
  join,
  type Step,
  step,
  usedOf,
  type Verdict,
  verdict,
} from '../../core/limits/step.js';
import { type Backlog, dateOf } from '../../core/usage/backlog.js';
import { Levels, levelOf, raiseTo } from '../../core/usage/levels.js';
import type { Clock } from '../../runtime/clock.js';

/** Of each kind: counters, levels, and keys with admissions to write back. */
export const MAX_OUTAGE_KEYS = 100_000;
const SWEPT_A_TICK = 500;
/** The retry time of a refusal that only the cluster's return can lift. */
const RETRY_MS = 1000;

/** The limit under which a key's whole usage is counted, beside this client's share of it. */
const whole = (limit: Limit): Limit => ({ ...limit, rule: `#whole/${limit.rule}`, warmUpMs: 0 });

/**
 * Decides by each rule's `onFailure` while no node answers, and notes what it admits. Under `local`, a call must fit
 * this client's share, and the whole limit too, counted on from the last level that it heard.
 */
export class Outage {
  fleet: Fleet = { size: 1, index: 0 };
  readonly levels = new Levels(MAX_OUTAGE_KEYS);
  private readonly table = new BoundedTable(MAX_OUTAGE_KEYS);

  constructor(
    private readonly leaseOf: (s: Step) => Lease | undefined,
    private readonly backlog: Backlog,
    private readonly clock: Clock,
  ) {}

  /** `steps` are one request. */
  decide(steps: readonly Step[]): Verdict[] {
    const parts = steps.map((s) =>
      this.limitsFor(s).map((limit) => step(limit, s.key, s.operation, s.cost, s.maxDelayMs)),
    );
    const [now, time] = [this.clock.now(), this.clock.steadyNow()];
    const answers = applySteps(this.table, join(parts.flat()), time);
    const verdicts = steps.map((s, i) => this.verdictOf(s, parts[i]!, answers.splice(0, parts[i]!.length)));
    forEachCharge(steps, verdicts, ({ limit, key }, tokens) =>
      this.backlog.add(limit, key, tokens, dateOf(limit, now, time)),
    );
    return verdicts;
  }

  /** Swaps permits for `cost` new ones and returns their time. A time from another store frees nothing here. */
  recharge(limit: Limit, key: string, charged: number, chargedAt: number, cost: number): number {
    return limit.onFailure === 'local' ? this.apply(recharge(limit, key, charged, chargedAt, cost))[1]!.at : 0;
  }

  /** Corrects the cost of a call while no node answers. False if it is less, and the call has been written back. */
  settle(limit: Limit, key: string, difference: number, ageMs: number): boolean {
    const date = dateOf(limit, this.clock.now() - ageMs, this.clock.steadyNow() - ageMs);
    if (difference < 0 && !this.backlog.remove(limit.rule, key, -difference, date)) return false;
    const counted = limit.onFailure === 'local' ? this.limitsFor(step(limit, key, BACKDATE, Math.abs(difference))) : [];
    this.apply(counted.map((each) => step(each, key, BACKDATE, difference, ageMs)));
    return true;
  }

  forget(rule: string, key: string): void {
    this.levels.forget(rule, key);
    this.dropCounters(rule, key);
  }

  sweep(now: number): void {
    this.levels.sweep(now, SWEPT_A_TICK);
    this.backlog.sweep(now, SWEPT_A_TICK);
  }

  private apply(steps: readonly Step[]): Verdict[] {
    return applySteps(this.table, steps, this.clock.steadyNow());
  }

  private dropCounters(rule: string, key: string): void {
    for (const name of [rule, `#whole/${rule}`]) this.table.delete(counterId(name, key));
  }

  /** The share comes first. */
  private limitsFor(s: Step): Limit[] {
    const { limit, key, cost } = s;
    // `deny` and `allow` count nothing. With no capacity both never fit, and as a shadow `allow` stops no request.
    if (limit.onFailure !== 'local')
      return [{ ...limit, capacity: 0, shadow: limit.shadow || limit.onFailure === 'allow' }];
    const share = this.leaseOf(s)?.grant.share;
    if (share) return [lastShare(limit, share, cost)];
    const now = this.clock.now();
    const heard = this.levels.get(limit.rule, key);
    const level = heard && levelOf(key, heard, now);
    if (heard === undefined || level === undefined) return [evenShare(limit, key, this.fleet, cost, 0)];
    if (heard.takenBy !== this) {
      // The level includes what this client admitted in earlier outages.
      heard.takenBy = this;
      this.dropCounters(limit.rule, key);
      this.apply([raiseTo(whole(limit), level)]);
    }
    return [evenShare(limit, key, this.fleet, cost, heard.limit.capacity - heard.remaining), whole(limit)];
  }

  private verdictOf({ limit, cost }: Step, parts: readonly Step[], answers: readonly Verdict[]): Verdict {
    if (limit.onFailure === 'allow') return verdict(true, limit.capacity, 0, 0, 0, true);
    const fits = answers.every((v) => v.fits);
    const waitMs = Math.max(...answers.filter((v) => v.fits === fits).map((v) => v.waitMs));
    // It can never fit this client's share, but the store may admit it.
    const onlyHere =
      waitMs === Number.POSITIVE_INFINITY && (!limit.understood || (limit.capacity > 0 && cost <= limit.capacity));
    const v = verdict(
      fits,
      Math.min(...answers.map((v) => v.remaining)),
      onlyHere ? RETRY_MS : waitMs,
      Math.max(...answers.map((v) => v.resetMs)),
      limit.concurrent && fits ? answers[0]!.at : 0,
      true,
    );
    // What remains is this client's share, which says nothing of what is used.
    v.excess = Math.max(...answers.map((each, i) => usedOf(parts[i]!.limit, each))) - usedOf(limit, v);
    return v;
  }
}
