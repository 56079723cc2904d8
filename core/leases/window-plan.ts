import { postdateMs } from '../limits/counter.js';
import { DRAW, type Step, step, type Verdict } from '../limits/step.js';
import { type Holder, KeyPlan } from './key-plan.js';
import {
  CALM_ROUND_MS,
  DECLINED,
  type Grant,
  LEASE_LIFETIME_MS,
  lifetimeMs,
  type Renewal,
  roundMs,
  stockFor,
  tokensIn,
  worthLeasing,
} from './terms.js';

/** A holder's clock may run a little slower than the store's. */
const CLOCK_MARGIN = 0.99;

/** A holder that has only stalled may hand its stock back for this long. Otherwise the stock counts for the whole period. */
const LONGEST_STALL_MS = 10_000;

/** One holder's part of a draw. */
interface Part {
  readonly tokens: number;
  readonly expiresAt: number;
  readonly chargedAt: number;
  readonly verdict: Verdict;
}

interface WindowHolder extends Holder {
  /** Its renewal waits for the next draw. */
  asking: boolean;
  uncollected: Part | undefined;
  /** Tokens granted and not handed back. One that was reported spent may still come back, if its request was refused. */
  lent: number;
}

/**
 * Leases a key of a window, but only while it is far below its limit: under half of it is in use, and its holders ask
 * for under half its rate. So nobody is short, and nothing needs a fair split. Nearer the limit it lends nothing, and
 * the store decides each call.
 */
export class WindowPlan extends KeyPlan<WindowHolder> {
  /** The draw under way. The rule may change before its verdict comes, so it keeps its own limit. */
  private drawing = { claims: new Map<WindowHolder, number>(), at: 0, limit: this.limit };
  /** The date of the latest charge, and of the latest that a reset has wiped out. */
  private chargedAt = 0;
  private voidUntil = 0;
  /** The dates of the charges that were ahead of the clock at the last draw. */
  private readonly datesAhead: number[] = [];
  /** The last draw came from a node's memory. Such tokens cannot be refunded, so none are drawn until the store is back. */
  private degraded = false;

  /** One that gets nothing needs the store's news all the same, for as long as it decides calls from its stock. */
  wantsDraw(id: string): boolean {
    const holder = this.holders.get(id);
    if (!holder?.asking) return false;
    holder.asking = holder.held > 0 || (this.mayLend(holder) && this.room() > 0);
    return holder.asking;
  }

  draw(now: number): Step {
    const { limit } = this;
    const claims = new Map<WindowHolder, number>();
    const room = this.degraded ? 0 : this.room();
    let wanted = 0;
    for (const holder of this.holders.values()) {
      if (!holder.asking) continue;
      holder.asking = false;
      const need = this.mayLend(holder) ? stockFor(holder.demand, holder.cost, this.round) - holder.held : 0;
      const claim = Math.max(0, Math.floor(Math.min(need, room - wanted)));
      claims.set(holder, claim);
      wanted += claim;
    }
    this.drawing = { claims, at: now, limit };
    return step(limit, this.key, DRAW, wanted, Math.ceil(limit.capacity / 2));
  }

  distribute(v: Verdict): void {
    const { claims, at, limit } = this.drawing;
    const windowLeftMs = limit.traits.aligned ? limit.perMs - (v.at % limit.perMs) : Number.POSITIVE_INFINITY;
    const expiresAt = at + CLOCK_MARGIN * Math.min(lifetimeMs(limit), windowLeftMs);
    const chargedAt = v.degraded ? 0 : v.at + postdateMs(limit);
    this.chargedAt = Math.max(this.chargedAt, chargedAt);
    while (this.datesAhead[0]! <= v.at) this.datesAhead.shift();
    if (v.drawn > 0 && chargedAt > v.at) this.datesAhead.push(chargedAt);
    this.degraded = v.degraded;
    let left = v.drawn;
    for (const [holder, claim] of claims) {
      const tokens = Math.min(claim, left);
      left -= tokens;
      this.refundUncollected(holder);
      holder.uncollected = { tokens, expiresAt, chargedAt, verdict: v };
    }
  }

  collect(id: string, now: number): Grant {
    const holder = this.holders.get(id);
    if (holder?.uncollected === undefined) return DECLINED;
    const { tokens, expiresAt, chargedAt, verdict } = holder.uncollected;
    const { round } = this;
    holder.uncollected = undefined;
    holder.held += tokens;
    holder.lent += tokens;
    return {
      tokens,
      ttlMs: Math.max(0, expiresAt - now),
      renewInMs: holder.held > 0 ? Math.max(1, this.endOfRound(now, round) - now) : DECLINED.renewInMs,
      calm: round === CALM_ROUND_MS,
      limited: false,
      shared: this.holders.size > 1,
      // With no share, a holder that loses the cluster goes on from the level, as a caller with no lease does.
      share: 0,
      remaining: verdict.remaining,
      resetMs: verdict.resetMs,
      chargedAt,
      degraded: verdict.degraded,
    };
  }

  override reset(): readonly number[] {
    this.voidUntil = this.chargedAt;
    return this.datesAhead.splice(0);
  }

  /** A reset needs the dates that are still ahead. */
  override isOver(now: number): boolean {
    return super.isOver(now) && now >= this.drawing.at + postdateMs(this.drawing.limit);
  }

  protected newHolder(): WindowHolder {
    return { sequence: -1, seenAt: 0, demand: 0, cost: 1, held: 0, asking: false, uncollected: undefined, lent: 0 };
  }

  /** Each token goes back to the charge that it came from. Taken off a later one, it would free a spent token early. */
  protected record(holder: WindowHolder, { returnedLots, release }: Renewal): number {
    holder.asking = !release;
    let returned = 0;
    for (const lot of returnedLots) {
      const tokens = Math.floor(Math.min(lot.tokens, holder.lent));
      holder.lent -= tokens;
      this.refund(tokens, lot.chargedAt);
      returned += tokens;
    }
    return returned;
  }

  protected refundUncollected({ uncollected }: WindowHolder): void {
    if (uncollected) this.refund(uncollected.tokens, uncollected.chargedAt);
  }

  /** The store cannot tell a date ahead that is from before a reset. */
  protected override refund(tokens: number, chargedAt: number): void {
    if (chargedAt > this.voidUntil) super.refund(tokens, chargedAt);
  }

  protected override waitsFor(holder: WindowHolder, now: number): boolean {
    return holder.lent > 0 && now - holder.seenAt < LONGEST_STALL_MS;
  }

  private get round(): number {
    return lifetimeMs(this.limit) < LEASE_LIFETIME_MS ? roundMs(this.limit) : CALM_ROUND_MS;
  }

  private mayLend({ cost }: WindowHolder): boolean {
    return worthLeasing(this.limit, this.holders.size, cost);
  }

  /**
   * How many more tokens may be out on lease. A leased token counts a little longer than it need, so a key that is
   * asked fast enough to reach its limit gets none.
   */
  private room(): number {
    let [demand, held] = [0, 0];
    for (const holder of this.holders.values()) {
      demand += holder.demand;
      held += holder.held;
    }
    return demand < tokensIn(this.limit, 1000) / 2 ? tokensIn(this.limit, lifetimeMs(this.limit) / 2) - held : 0;
  }
}
