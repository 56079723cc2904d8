import type { Logger } from 'pino';
import type { Limit } from '../../core/limits/limit.js';
import { lengthOf, type Penalty } from '../../core/limits/penalty.js';
import { counterId } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { BanRecord } from '../cluster/records.js';
import { ReplicatedMap } from '../cluster/replicated-map.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { PauseList } from './pause-list.js';

/** An ended ban is kept at least this long, so that no late copy of an older one takes its place. */
const KEEP_ENDED_MS = 60_000;
const WARN_EVERY_MS = 60_000;

const mattersUntil = ({ until, overUntil, forgetAt }: BanRecord): number => forgetAt ?? overUntil ?? until;

/** The bans of the whole fleet, whether a policy's or a rule's lockouts. `change` also tells of its `pauses`. */
export class BanList extends ReplicatedMap<BanRecord> implements ProblemSource {
  readonly pauses: PauseList;
  private warnAt = 0;
  /** The write of each lift that this node has made. */
  private readonly lifts = new WeakMap<BanRecord, Promise<boolean>>();
  private banning: { of: Rules; rules: Map<string, unknown> } | undefined;

  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('bans', view, coordination, peers, log);
    this.pauses = new PauseList(view, coordination, peers, log);
    this.pauses.on('change', (...change) => this.emit('change', ...change));
  }

  get problems(): Problem[] {
    const { full } = this.quota;
    const text = `There is no room for more bans by ${full}, so further keys are only limited; shorten the bans.`;
    return full ? [{ kind: 'bans-full', text }] : this.pauses.problems;
  }

  get inForce(): Ban[] {
    return this.records.map((record) => this.describe(record)).filter((ban) => ban.leftMs > 0);
  }

  /** The push that tells of these changes. Pauses go apart, or an older client would take them for bans. */
  pushOf(records: readonly BanRecord[]): { bans: Ban[]; pauses: Ban[] } {
    return {
      bans: records.filter((record) => !('paused' in record)).map((record) => this.describe(record)),
      pauses: records.filter((record) => 'paused' in record).map((record) => this.pauses.describe(record)),
    };
  }

  /** 0 if the key is not paused. */
  pauseLeftMs(rule: string, key: string): number {
    return this.pauses.leftMs(rule, key);
  }

  /** Whether every check on the key is refused, by a lockout or a pause. */
  shutsOut({ rule, lockout }: Limit, key: string): boolean {
    return (lockout !== undefined && this.isBanned(rule, key)) || this.pauseLeftMs(rule, key) > 0;
  }

  override async close(): Promise<void> {
    await Promise.all([super.close(), this.pauses.close()]);
  }

  /** A ban as clients are told it. */
  describe(record: BanRecord): Ban {
    const { rule, key, overUntil } = record;
    const leftMs = this.leftOf(record);
    if (overUntil === undefined || leftMs === 0) return { rule, key, leftMs };
    return { rule, key, leftMs, retryAfterMs: Math.ceil(overUntil - this.view.clock.now()) };
  }

  /** The key's last ban, which may have ended. */
  lastOf(rule: string, key: string): BanRecord | undefined {
    return this.rows.get(counterId(rule, key))?.record;
  }

  /** 0 if the key is not banned. */
  leftMs(rule: string, key: string): number {
    const last = this.lastOf(rule, key);
    return last === undefined ? 0 : this.leftOf(last);
  }

  isBanned(rule: string, key: string): boolean {
    return this.leftMs(rule, key) > 0;
  }

  /** Whether the key is banned, or an ended ban still bears on its next one. */
  remembers(rule: string, key: string): boolean {
    const last = this.lastOf(rule, key);
    return last !== undefined && !last.lifted && this.view.clock.now() < mattersUntil(last);
  }

  wasLiftedWithin(rule: string, key: string, ms: number): boolean {
    const last = this.lastOf(rule, key);
    return last?.lifted === true && this.view.clock.now() - last.since < ms;
  }

  /**
   * Bans a key, for longer than the last time if the penalty grows. `overMs` is how long it stays over its limit. Until
   * then, and while it is banned, a refusal starts no new ban, so the retry time that it was told stays true.
   */
  punish(rule: string, key: string, penalty: Penalty, overMs: number = 0): void {
    const now = this.view.clock.now();
    const last = this.lastOf(rule, key);
    if (last && !last.lifted && now < (last.overUntil ?? last.until)) return;
    const earlier = last?.forgetAt !== undefined && now < last.forgetAt ? (last.times ?? 0) : 0;
    const until = Math.floor(now) + lengthOf(penalty, earlier);
    const overUntil = overMs > 0 && now + overMs > until ? now + overMs : undefined;
    const growth = penalty.forgetMs > 0 && {
      times: earlier + 1,
      forgetAt: Math.ceil(overUntil ?? until) + penalty.forgetMs,
    };
    this.publish({ rule, key, since: this.nextSince(rule, key), until, lifted: false, overUntil, ...growth });
  }

  /** Also forgets the key's earlier bans. Resolves to whether etcd has it yet. */
  lift(rule: string, key: string): Promise<boolean> {
    const last = this.lastOf(rule, key);
    if (last?.lifted) return this.lifts.get(last) ?? this.publish(last);
    const record = {
      rule,
      key,
      since: this.nextSince(rule, key),
      until: Math.floor(this.view.clock.now()),
      lifted: true,
    };
    const stored = this.publish(record);
    this.lifts.set(record, stored);
    return stored;
  }

  protected rules(): Map<string, unknown> {
    const { rules } = this.view;
    if (this.banning?.of !== rules) {
      const locking = [...rules.limits].filter(([, rule]) => rule.base.lockout);
      this.banning = { of: rules, rules: new Map<string, unknown>([...rules.bans, ...locking]) };
    }
    return this.banning.rules;
  }

  protected ruleOf({ rule }: BanRecord): string {
    return rule;
  }

  protected redate(record: BanRecord, byMs: number): BanRecord | undefined {
    if (record.lifted) return undefined;
    const since = Math.floor(Math.min(record.since + byMs, this.view.clock.now()));
    const { until, overUntil, forgetAt } = record;
    return {
      ...record,
      since: Math.max(since, record.since + 1),
      until: Math.round(until + byMs),
      overUntil: overUntil && overUntil + byMs,
      forgetAt: forgetAt && Math.round(forgetAt + byMs),
    };
  }

  protected supersedes(record: BanRecord, other: BanRecord): boolean {
    return record.since === other.since ? record.until < other.until : record.since > other.since;
  }

  protected isNews(): boolean {
    return true;
  }

  protected hasRoom({ rule }: BanRecord): boolean {
    // Its lockout may be only a plan's or an override's.
    const limits = this.view.rules.limits.get(rule);
    if (limits) this.rules().set(rule, limits);
    if (this.quota.admits(rule)) return true;
    if (this.view.localClock.steadyNow() >= this.warnAt) {
      this.warnAt = this.view.localClock.steadyNow() + WARN_EVERY_MS;
      this.log.warn({ rule }, 'too many bans; further keys are limited but not banned');
    }
    return false;
  }

  /** The record also keeps the refusals that led to it from counting again, so it outlasts them. */
  protected isSpent(record: BanRecord, now: number): boolean {
    const { rule, since, until } = record;
    const withinMs = this.view.rules.bans.get(rule)?.strikes.perMs ?? 0;
    return now > Math.max(until + KEEP_ENDED_MS, since + withinMs, mattersUntil(record));
  }

  private leftOf({ until, lifted }: BanRecord): number {
    return lifted ? 0 : Math.max(0, Math.ceil(until - this.view.clock.now()));
  }

  /** Another node's clock may be ahead. */
  private nextSince(rule: string, key: string): number {
    return Math.max(Math.floor(this.view.clock.now()), (this.lastOf(rule, key)?.since ?? 0) + 1);
  }
}
