import type { Logger } from 'pino';
import { counterId } from '../../core/limits/step.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { PauseRecord } from '../cluster/records.js';
import { ReplicatedMap } from '../cluster/replicated-map.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem, ProblemSource } from '../support/problem.js';

/** An ended record is kept this long, so that no late copy of a pause which was lifted takes its place. */
const KEEP_ENDED_MS = 60_000;

const voids = (record: PauseRecord, other: PauseRecord): boolean => other.since < (record.voidsBefore ?? 0);
const endOf = ({ lifted, until }: PauseRecord): number => (lifted ? 0 : until);

/** The pauses of the whole fleet. They are kept apart from bans, since a key can have both. */
export class PauseList extends ReplicatedMap<PauseRecord> implements ProblemSource {
  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('pauses', view, coordination, peers, log);
  }

  get empty(): boolean {
    return this.rows.size === 0;
  }

  get problems(): Problem[] {
    const { full } = this.quota;
    const text = `There is no room for more pauses of ${full}, so further ones hold only in the client that asked.`;
    return full ? [{ kind: 'bans-full', text }] : [];
  }

  get inForce(): Ban[] {
    return this.records.map((record) => this.describe(record)).filter((pause) => pause.leftMs > 0);
  }

  describe(record: Pick<PauseRecord, 'rule' | 'key' | 'until' | 'lifted'>): Ban {
    const { rule, key, until, lifted } = record;
    return { rule, key, leftMs: lifted ? 0 : Math.max(0, Math.ceil(until - this.view.clock.now())), paused: true };
  }

  /** The key's last pause, which may have ended. */
  lastOf(rule: string, key: string): PauseRecord | undefined {
    return this.quota.holds(rule) ? this.rows.get(counterId(rule, key))?.record : undefined;
  }

  /** 0 if the key is not paused. */
  leftMs(rule: string, key: string): number {
    const last = this.lastOf(rule, key);
    return last === undefined ? 0 : this.describe(last).leftMs;
  }

  wasPausedWithin(rule: string, key: string, ms: number): boolean {
    const last = this.lastOf(rule, key);
    return last !== undefined && this.view.clock.now() < last.until + ms;
  }

  /** Holds on this node at once, unless a longer pause does. Resolves to whether every other node has it too. */
  async pause(rule: string, key: string, ms: number): Promise<boolean> {
    if (ms === 0) return true;
    const now = this.view.clock.now();
    const last = this.lastOf(rule, key);
    // Another node's clock may be ahead.
    const since = Math.max(Math.floor(now), last?.since ?? 0);
    const record = { rule, key, since, until: now + ms, lifted: false, voidsBefore: last?.voidsBefore };
    if (last === undefined || record.until > endOf(last)) this.publish({ ...record, paused: true });
    const inForce = this.lastOf(rule, key);
    return inForce !== undefined && this.confirm(inForce);
  }

  /** Resolves to whether etcd has it yet. */
  async lift(rule: string, key: string): Promise<boolean> {
    const last = this.lastOf(rule, key);
    if (last === undefined) return true;
    const now = Math.floor(this.view.clock.now());
    const since = Math.max(now, last.since + 1);
    const stored = this.publish({ rule, key, since, until: now, lifted: true, voidsBefore: since, paused: true });
    await this.confirm(this.lastOf(rule, key)!);
    return stored;
  }

  protected rules(): ReadonlyMap<string, unknown> {
    return this.view.rules.limits;
  }

  protected ruleOf({ rule }: PauseRecord): string {
    return rule;
  }

  /** It may now end sooner than its copies on other nodes, so it voids them. */
  protected redate(record: PauseRecord, byMs: number): PauseRecord | undefined {
    const since = record.since + 1;
    return record.lifted ? undefined : { ...record, since, until: record.until + byMs, voidsBefore: since };
  }

  /** Of two pauses with no lift between them, the one that ends later wins, whichever was made first. */
  protected supersedes(record: PauseRecord, other: PauseRecord): boolean {
    return voids(record, other) || (!voids(other, record) && endOf(record) > endOf(other));
  }

  protected isNews(): boolean {
    return true;
  }

  protected hasRoom({ rule }: PauseRecord): boolean {
    return this.quota.admits(rule);
  }

  protected isSpent({ since, until }: PauseRecord, now: number): boolean {
    return now > Math.max(since, until) + KEEP_ENDED_MS;
  }
}
