import type { Logger } from 'pino';
import { steadyNow } from '../../client/clock.js';
import { counterId } from '../../core/step.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import { Board } from '../coordination/board.js';
import type { Coordination } from '../coordination/coordination.js';
import type { BanRecord } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import type { Peers } from '../peers.js';

/** Each is a key in etcd and a line in every client's first message. Past this, keys are only limited. */
export const MAX_BANS = 10_000;
/** An ended ban is kept at least this long, so that no late copy of an older one takes its place. */
const KEEP_ENDED_MS = 60_000;
const WARN_EVERY_MS = 60_000;

export function wireBan({ rule, key, until, lifted }: BanRecord): Ban {
  return { rule, key, leftMs: lifted ? 0 : Math.max(0, Math.ceil(until - steadyNow())) };
}

/** The bans of the whole fleet. */
export class BanBoard extends Board<BanRecord> {
  private warnAt = 0;

  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('bans', view, coordination, peers, log);
  }

  get inForce(): Ban[] {
    return this.records.map(wireBan).filter((ban) => ban.leftMs > 0);
  }

  /** The key's last ban, which may have ended. */
  lastOf(rule: string, key: string): BanRecord | undefined {
    return this.rows.get(counterId(rule, key))?.record;
  }

  isBanned(rule: string, key: string): boolean {
    const last = this.lastOf(rule, key);
    return last !== undefined && wireBan(last).leftMs > 0;
  }

  /** 0 lifts a ban. Resolves to whether etcd has it yet. */
  ban(rule: string, key: string, forMs: number): Promise<boolean> {
    const now = Math.floor(steadyNow());
    // Another node's clock may be ahead.
    const since = Math.max(now, (this.lastOf(rule, key)?.since ?? 0) + 1);
    return this.publish({ rule, key, since, until: now + forMs, lifted: forMs === 0 });
  }

  protected idOf({ rule, key }: BanRecord): string {
    return counterId(rule, key);
  }

  protected supersedes(record: BanRecord, other: BanRecord): boolean {
    return record.since === other.since ? record.until < other.until : record.since > other.since;
  }

  protected isNews(): boolean {
    return true;
  }

  protected hasRoom(): boolean {
    if (this.rows.size < MAX_BANS) return true;
    if (steadyNow() >= this.warnAt) {
      this.warnAt = steadyNow() + WARN_EVERY_MS;
      this.log.warn({ most: MAX_BANS }, 'too many bans; further keys are limited but not banned');
    }
    return false;
  }

  /** The record also keeps the refusals that led to it from counting again, so it outlasts them. */
  protected isSpent({ rule, since, until }: BanRecord, now: number): boolean {
    const withinMs = this.view.rules.bans.get(rule)?.strikes.perMs ?? 0;
    return now > Math.max(until + KEEP_ENDED_MS, since + withinMs);
  }
}
