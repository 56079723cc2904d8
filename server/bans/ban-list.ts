import type { Logger } from 'pino';
import { counterId } from '../../core/limits/step.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { BanRecord } from '../cluster/records.js';
import { ReplicatedMap } from '../cluster/replicated-map.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem, ProblemSource } from '../support/problem.js';

/** An ended ban is kept at least this long, so that no late copy of an older one takes its place. */
const KEEP_ENDED_MS = 60_000;
const WARN_EVERY_MS = 60_000;

/** The bans of the whole fleet. */
export class BanList extends ReplicatedMap<BanRecord> implements ProblemSource {
  private warnAt = 0;

  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('bans', view, coordination, peers, log);
  }

  get problems(): Problem[] {
    const { full } = this.room;
    const text = `There is no room for more bans by ${full}, so further keys are only limited; shorten the bans.`;
    return full ? [{ kind: 'bans-full', text }] : [];
  }

  get inForce(): Ban[] {
    return this.records.map((record) => this.describe(record)).filter((ban) => ban.leftMs > 0);
  }

  /** A ban as clients are told it. */
  describe({ rule, key, until, lifted }: BanRecord): Ban {
    return { rule, key, leftMs: lifted ? 0 : Math.max(0, Math.ceil(until - this.view.clock.now())) };
  }

  /** The key's last ban, which may have ended. */
  lastOf(rule: string, key: string): BanRecord | undefined {
    return this.rows.get(counterId(rule, key))?.record;
  }

  isBanned(rule: string, key: string): boolean {
    const last = this.lastOf(rule, key);
    return last !== undefined && this.describe(last).leftMs > 0;
  }

  wasLiftedWithin(rule: string, key: string, ms: number): boolean {
    const last = this.lastOf(rule, key);
    return last?.lifted === true && this.view.clock.now() - last.since < ms;
  }

  /** 0 lifts a ban. Resolves to whether etcd has it yet. */
  ban(rule: string, key: string, forMs: number): Promise<boolean> {
    const now = Math.floor(this.view.clock.now());
    // Another node's clock may be ahead.
    const since = Math.max(now, (this.lastOf(rule, key)?.since ?? 0) + 1);
    return this.publish({ rule, key, since, until: now + forMs, lifted: forMs === 0 });
  }

  protected rules(): ReadonlyMap<string, unknown> {
    return this.view.rules.bans;
  }

  protected ruleOf({ rule }: BanRecord): string {
    return rule;
  }

  protected redate(record: BanRecord, byMs: number): BanRecord | undefined {
    if (record.lifted) return undefined;
    const since = Math.floor(Math.min(record.since + byMs, this.view.clock.now()));
    return { ...record, since: Math.max(since, record.since + 1), until: Math.round(record.until + byMs) };
  }

  protected supersedes(record: BanRecord, other: BanRecord): boolean {
    return record.since === other.since ? record.until < other.until : record.since > other.since;
  }

  protected isNews(): boolean {
    return true;
  }

  protected hasRoom({ rule }: BanRecord): boolean {
    if (this.room.admits(rule)) return true;
    if (this.view.localClock.steadyNow() >= this.warnAt) {
      this.warnAt = this.view.localClock.steadyNow() + WARN_EVERY_MS;
      this.log.warn({ rule }, 'too many bans; further keys are limited but not banned');
    }
    return false;
  }

  /** The record also keeps the refusals that led to it from counting again, so it outlasts them. */
  protected isSpent({ rule, since, until }: BanRecord, now: number): boolean {
    const withinMs = this.view.rules.bans.get(rule)?.strikes.perMs ?? 0;
    return now > Math.max(until + KEEP_ENDED_MS, since + withinMs);
  }
}
