import { quote, unknownRule, WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { periodUsage } from '../../core/limits/algorithms/quota.js';
import { PEEK, type Step, step, usedOf } from '../../core/limits/step.js';
import type { Rule } from '../../core/rules/rules.js';
import type { KeyUsage, ListUsageRequest, ListUsageResponse } from '../../proto/gen/weir/v1/admin.js';
import type { Engine } from '../engine/engine.js';
import type { Health } from '../health/health.js';
import { type KeySource, MemoryKeys, START } from '../store/key-source.js';
import { causeOf } from '../store/redis/cause.js';
import type { RedisStore } from '../store/redis/redis.js';
import { sha256 } from '../support/sha256.js';
import { decodeToken, encodeToken, type PageToken } from './page-token.js';

const MAX_PAGE_SIZE = 1000;
/** Each scan is small, so that no decision waits long behind it. Four fill a page, though each may give a few more. */
const SCAN_PART = 0.24;
/** A rule with few of the store's keys gets short pages, and not slow ones. */
const MOST_SCANS = 64;
/**
 * When Redis shrinks its table between two scans, the second begins with the rest of a bucket that the first had begun.
 * A bucket has far fewer keys than this.
 */
const TAIL = 64;
/** Less than the shortest period, so that no counter moves on twice within one list. */
const TOKEN_LIFE_MS = 12 * 3_600_000;

/** The problems that mean lost usage. Their own texts may name what a limited token must not see. */
const WARNINGS: Record<string, string> = {
  'data-loss': 'Redis has lost data, and only the present usage of keys that a node knew was restored.',
  'backlog-full': 'Too many keys were used while Redis was down, so some of their calls were not charged.',
  'memory-full': 'Memory is full, so keys that still had usage were dropped.',
};

const digest = (text: string): string => sha256(text, 11);
const notNow = (message: string): WeirError => new WeirError('not-stored', message);
const startAgain = (why: string): WeirError => notNow(`${why} since the first page; start the list again`);

/** Lists each key's usage, a page at a time. It keeps nothing between pages. */
export class UsageAdmin {
  constructor(
    private readonly engine: Engine,
    private readonly redis: RedisStore | undefined,
    private readonly health: Health,
  ) {}

  async list(request: ListUsageRequest): Promise<ListUsageResponse> {
    const { previous, pageSize, pageToken } = request;
    const rule = this.engine.view.rules.limits.get(request.rule);
    if (rule === undefined) throw unknownRule(request.rule);
    if (previous && !rule.base.calendar) {
      throw invalid(`the rule ${quote(request.rule)} has no previous period, since it lacks resets`);
    }
    if (!Number.isInteger(pageSize) || pageSize < 0) throw invalid('page_size must be a whole number');
    const token = pageToken === '' ? await this.begin(request) : this.resume(request);
    const page = await this.read(rule, token, Math.min(pageSize || MAX_PAGE_SIZE, MAX_PAGE_SIZE)).catch((error) => {
      if (this.redis === undefined || error.code === 'not-stored') throw error;
      if (/^(ASK|MOVED|TRYAGAIN) /.test(error.message)) throw notNow('Redis is moving a slot; try again later');
      throw notNow(`cannot read usage from Redis: ${causeOf(error)}`);
    });
    if (page.more) return { usage: page.usage, nextPageToken: encodeToken(token), warnings: [] };
    // Redis may have lost data while the list was read.
    await this.catchUp();
    return { usage: page.usage, nextPageToken: '', warnings: await this.warnings() };
  }

  private get source(): KeySource {
    return this.redis?.keys ?? new MemoryKeys(this.engine.memory, this.engine.view.id);
  }

  private async begin({ rule, previous }: ListUsageRequest): Promise<PageToken> {
    await this.catchUp();
    const at = this.engine.memory.clock.now();
    return { rule, previous, at, part: 0, cursor: START, spread: '', process: '', tail: [] };
  }

  private resume({ rule, previous, pageToken }: ListUsageRequest): PageToken {
    const token = decodeToken(pageToken);
    if (token.rule !== rule || token.previous !== previous) {
      throw invalid('page_token is from a list of another rule or period');
    }
    if (this.engine.failover?.live === false) throw notNow('Redis is down or is being put right; try again later');
    if (Math.abs(this.engine.memory.clock.now() - token.at) > TOKEN_LIFE_MS) throw startAgain('12 hours have passed');
    return token;
  }

  private async catchUp(): Promise<void> {
    if ((await this.engine.failover?.flush()) !== false) return;
    throw notNow(
      this.redis!.up
        ? 'a node has not confirmed that Redis has all that it admitted; see `weir status`, and try again later'
        : 'Redis is down, so usage cannot be listed; try again later',
    );
  }

  /** Moves `token` on. A page ends with its part of the store. */
  private async read(rule: Rule, token: PageToken, size: number): Promise<{ usage: KeyUsage[]; more: boolean }> {
    const { source } = this;
    const count = Math.ceil(size * SCAN_PART);
    const usage: KeyUsage[] = [];
    let ended = false;
    await this.checkLayout(token);
    for (let scans = 0; !ended && scans < MOST_SCANS && usage.length + count <= size; scans++) {
      const { keys, cursor } = await source.scan(token.rule, token.part, token.cursor, count, token.at);
      const listed = new Set(token.tail);
      const found = await this.usageOf(rule, keys, token);
      const fresh = found.filter(({ key }, i) => i >= TAIL || !listed.has(digest(key)));
      const fits = usage.length + fresh.length <= size;
      // The next page makes this scan again. Only a very small page has to take a part of it.
      if (!fits && usage.length > 0) break;
      const taken = fresh.slice(0, size);
      usage.push(...taken);
      token.tail = [...token.tail, ...taken.slice(-TAIL).map(({ key }) => digest(key))].slice(-TAIL);
      if (fits) [token.cursor, ended] = [cursor, cursor === START];
    }
    const parts = await this.checkLayout(token);
    if (ended) Object.assign(token, { part: token.part + 1, process: '', tail: [] });
    return { usage, more: token.part < parts };
  }

  /** Resolves to the number of parts. */
  private async checkLayout(token: PageToken): Promise<number> {
    const { parts, spread, process } = await this.source.layout(token.part);
    token.spread ||= digest(spread);
    token.process ||= digest(process);
    if (token.spread !== digest(spread) || token.part >= parts) throw startAgain('keys have moved in the store');
    if (token.process !== digest(process)) throw startAgain(`${this.redis ? 'Redis' : 'the node'} has been replaced`);
    return parts;
  }

  /** In the order of `keys`, without those that have no usage. */
  private async usageOf(rule: Rule, keys: readonly string[], { at, previous }: PageToken): Promise<KeyUsage[]> {
    const { source } = this;
    const limits = keys.map((key) => rule.limitFor(key));
    const quotas = limits.some(({ calendar }) => calendar) ? await source.quotas(rule.base.rule, keys) : [];
    const peeks: Step[] = [];
    const peeked: KeyUsage[] = [];
    const usage = keys.map((key, i): KeyUsage => {
      const limit = limits[i]!;
      if (limit.calendar && quotas[i]) {
        const period = periodUsage(quotas[i], limit, at, previous);
        if (period === undefined) throw startAgain('a period has ended');
        const last = previous || limit.varies ? period.limit : limit.limit;
        return { key, used: period.used, limit: last, periodStart: period.start, periodEnd: period.end };
      }
      // Not a quota, or last charged before its rule became one.
      const [, periodStart = 0, periodEnd = 0] = limit.calendar?.around(at) ?? [];
      const row = { key, used: 0, limit: limit.limit, periodStart, periodEnd };
      if (!previous) {
        peeks.push(step(limit, key, PEEK, 0));
        peeked.push(row);
      }
      return row;
    });
    const verdicts = peeks.length > 0 ? await source.apply(peeks) : [];
    for (const [i, v] of verdicts.entries()) peeked[i]!.used = usedOf(peeks[i]!.limit, v);
    return usage.filter(({ used }) => used > 0);
  }

  private async warnings(): Promise<string[]> {
    const others = await this.health.peers.ask();
    const kinds = [this.health, ...others].flatMap(({ problems }) => problems.map(({ kind }) => kind));
    return [...new Set(kinds)].flatMap((kind) => WARNINGS[kind] ?? []);
  }
}
