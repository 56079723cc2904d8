import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import type { Flow } from '../../core/limits/flow.js';
import { type Limit, RENEWALS_PER_EXPIRY } from '../../core/limits/limit.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import type { LimitState } from './limit-state.js';

const TICK_MS = 100;

export interface Permit extends Decision {
  /** Gives the permit back. It never rejects and need not be awaited. On a refusal, or again, it does nothing. */
  release(): Promise<void>;
}

interface Holding {
  readonly rule: string;
  readonly key: string;
  readonly cost: number;
  readonly flow: Flow | undefined;
  /** Names the permit in the store; 0 if that is unknown. */
  chargedAt: number;
  /** Names it in this process's own count, which decides once no node answers. */
  localAt: number;
  renewedAt: number;
  /** The store may not count it, so it is renewed as soon as a node answers. */
  overdue: boolean;
  renewal: Promise<void> | undefined;
  release: Promise<void> | undefined;
}

const releaseNothing = (): Promise<void> => Promise.resolve();

/** The permits that this process holds. It keeps them from expiring until they are released. */
export class Permits {
  private readonly held = new Set<Holding>();
  /** Permits on their way here or back, which `close` waits for. */
  private readonly moving = new Set<Promise<unknown>>();
  private ticker: Timer | undefined;

  constructor(
    private readonly upstream: Upstream,
    private readonly limits: LimitState,
    private readonly refunded: (rule: string, key: string) => void,
    private readonly clock: Clock,
  ) {}

  take(rule: string, key: string, acquire: () => Promise<Decision>): Promise<Permit> {
    if (this.limits.limitFor(rule, key)?.concurrent === false) {
      return Promise.reject(invalid(`a permit needs a concurrency rule; ${quote(rule)} limits a rate`));
    }
    return this.track(acquire().then((decision) => this.hold(decision)));
  }

  /** Holds the permits among an admission's checks. Gives a function that releases them, if there are any. */
  holdAll(checks: readonly Decision[]): (() => void) | undefined {
    const permits = checks.filter((check) => this.limitOf(check)).map((check) => this.hold({ ...check }));
    if (permits.length === 0) return undefined;
    return () => {
      for (const permit of permits) permit.release();
    };
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.moving);
    this.ticker?.cancel();
    for (const holding of this.held) this.release(holding);
    await Promise.allSettled(this.moving);
  }

  private track<T>(work: Promise<T>): Promise<T> {
    const tracked = work.finally(() => this.moving.delete(tracked));
    this.moving.add(tracked);
    return tracked;
  }

  private hold(decision: Decision): Permit {
    const { rule, key, cost, chargedAt, degraded, reason, flow } = decision;
    if (reason !== 'allowed' || cost === 0) return Object.assign(decision, { release: releaseNothing });
    const holding: Holding = {
      rule,
      key,
      cost,
      flow,
      chargedAt,
      localAt: chargedAt,
      renewedAt: this.clock.now(),
      overdue: degraded,
      renewal: undefined,
      release: undefined,
    };
    this.countLocally(holding, cost);
    this.held.add(holding);
    this.ticker ??= this.clock.every(TICK_MS, () => this.tick());
    return Object.assign(decision, { release: () => this.release(holding) });
  }

  private release(holding: Holding): Promise<void> {
    holding.release ??= this.track(this.giveBack(holding));
    return holding.release;
  }

  private async giveBack(holding: Holding): Promise<void> {
    this.held.delete(holding);
    this.countLocally(holding, 0);
    if (holding.renewal) await holding.renewal;
    if (holding.chargedAt > 0 && this.limitOf(holding)) await this.settle(holding, 0);
    this.refunded(holding.rule, holding.key);
  }

  private tick(): void {
    const now = this.clock.now();
    for (const holding of this.held) {
      const limit = this.limitOf(holding);
      if (limit === undefined) continue;
      if (now - holding.renewedAt >= limit.perMs / RENEWALS_PER_EXPIRY) {
        holding.renewedAt = now;
        holding.overdue = true;
        this.countLocally(holding, holding.cost);
      }
      if (holding.overdue && !this.upstream.down) holding.renewal ??= this.renew(holding);
    }
    if (this.held.size > 0) return;
    this.ticker?.cancel();
    this.ticker = undefined;
  }

  private async renew(holding: Holding): Promise<void> {
    holding.overdue = false;
    // Permits taken together share a time. If the answer is lost, quoting the old one again could free another's.
    holding.chargedAt = (await this.settle(holding, holding.cost)) ?? 0;
    holding.renewal = undefined;
  }

  private settle({ rule, key, cost: charged, chargedAt, flow }: Holding, cost: number): Promise<number | undefined> {
    return this.limits.settling.add({ rule, key, charged, chargedAt, cost, id: '', renew: cost > 0, ...flow });
  }

  private countLocally(holding: Holding, cost: number): void {
    const limit = this.limitOf(holding);
    if (limit) holding.localAt = this.limits.outage.recharge(limit, holding.key, holding.cost, holding.localAt, cost);
  }

  /** Nothing before the rules arrive, or if they no longer have this concurrency rule. */
  private limitOf({ rule, key }: Holding | Decision): Limit | undefined {
    const limit = this.limits.limitFor(rule, key);
    return limit?.concurrent ? limit : undefined;
  }
}
