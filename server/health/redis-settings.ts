import type { Logger } from 'pino';
import { invalid } from '../../core/input.js';
import { steadyNow } from '../../runtime/clock.js';
import { within } from '../../runtime/deadline.js';
import type { Connection } from '../store/redis/connection.js';
import { type Info, parseInfo, primariesOf } from '../store/redis/info.js';
import { COMMANDS_SCRIPT } from '../store/redis/scripts.gen.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { ANSWER_MS } from './repeat.js';

const EVICTIONS_SHOWN_MINUTES = 10;
const EVICTIONS_LOGGED_MS = 60_000;

/** Why this server may evict, if it may. With `maxmemory` at 0 it never does; some services do not tell theirs. */
function evictionRisk({ maxmemory, maxmemory_policy: policy }: Info): string | undefined {
  if (policy === undefined || policy === 'noeviction' || maxmemory === '0') return undefined;
  return `Redis has maxmemory-policy ${policy}, so when it is full it drops counters and their keys get a new allowance. Set maxmemory-policy to noeviction, or accept the risk with --allow-eviction.`;
}

/** Finds settings of Redis that do harm without failing a decision: eviction, and an ACL that lacks a command. */
export class RedisSettings implements ProblemSource {
  /** Keys of any application that Redis has evicted since this node started. */
  evictions = 0;
  private risk: string | undefined;
  private refused: string[] = [];
  /** By the id of each server's process. */
  private readonly evictedBefore = new Map<string | undefined, number>();
  private evictedAt = Number.NEGATIVE_INFINITY;
  private loggedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly redis: Connection,
    private readonly settings: { readonly namespace: string; readonly allowEviction: boolean },
    private readonly log: Logger,
  ) {}

  get problems(): Problem[] {
    const problems: Problem[] = [];
    if (this.risk) problems.push({ kind: 'redis-can-evict', text: this.risk });
    if (steadyNow() - this.evictedAt < EVICTIONS_SHOWN_MINUTES * 60_000) {
      const text = `Redis has evicted keys in the last ${EVICTIONS_SHOWN_MINUTES} minutes, so some usage may be lost. Give it more memory, or set maxmemory-policy to noeviction.`;
      problems.push({ kind: 'redis-evicted', text });
    }
    if (this.refused.length > 0) {
      const text = `Redis refuses ${this.refused.join(', ')}, which Weir needs. Allow it in the user's ACL.`;
      problems.push({ kind: 'redis-acl', text });
    }
    return problems;
  }

  /** Rejects if Redis may evict. One that is down is checked when it returns. */
  async beforeJoining(): Promise<void> {
    await this.check();
    if (this.risk) throw invalid(this.risk);
  }

  async check(): Promise<void> {
    if (this.redis.status !== 'ready') return;
    const refused = new Set<string>();
    const attempt = <T>(command: string, answer: Promise<T>): Promise<T | undefined> =>
      within(ANSWER_MS, 'Redis', answer).catch((error) => {
        if (/^(NOPERM|ERR unknown command)/.test(error.message)) refused.add(command);
        return undefined;
      });
    const primaries = primariesOf(this.redis);
    const scratch = `${this.settings.namespace}:#scratch`;
    const [texts, inScripts = []] = await Promise.all([
      // INFO, because managed services refuse CONFIG.
      Promise.all(primaries.map((primary) => attempt('INFO', primary.info()))),
      attempt('EVAL', this.redis.eval(COMMANDS_SCRIPT, 1, scratch) as Promise<string[]>),
      ...primaries.slice(0, 1).map((primary) => attempt('SCAN', primary.scan(0, 'COUNT', 1))),
      attempt('DEL', this.redis.del(scratch)),
    ]);
    this.refused = [...refused, ...inScripts].sort();
    const infos = texts.flatMap((text) => (text === undefined ? [] : [parseInfo(text)]));
    for (const info of infos) this.countEvictions(info);
    if (this.settings.allowEviction) return;
    // A primary that did not answer may be the one at risk.
    this.risk = infos.map(evictionRisk).find(Boolean) ?? (infos.length < texts.length ? this.risk : undefined);
  }

  private countEvictions({ run_id: server, evicted_keys: evicted = '0' }: Info): void {
    const total = Number(evicted);
    const added = total - (this.evictedBefore.get(server) ?? total);
    this.evictedBefore.set(server, total);
    if (added <= 0) return;
    this.evictions += added;
    this.evictedAt = steadyNow();
    if (this.evictedAt - this.loggedAt < EVICTIONS_LOGGED_MS) return;
    this.loggedAt = this.evictedAt;
    this.log.warn({ evictions: this.evictions }, 'Redis evicted keys; some usage may be lost');
  }
}
