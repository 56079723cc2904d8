import { DRAW, type Step, step, type Verdict, verdict } from '../limits/step.js';
import { fairLevel } from './fair-share.js';
import { type Holder, KeyPlan } from './key-plan.js';
import { LeasedFraction } from './leased-fraction.js';
import {
  CALM_ROUND_MS,
  DECLINED,
  type Grant,
  LEASE_LIFETIME_MS,
  overloadRoundMs,
  type Renewal,
  ROUND_MS,
  roundMs,
  stockFor,
  tokensIn,
  worthLeasing,
} from './terms.js';

/** Nothing is drawn for a holder that has been silent for this long. It is forgotten only after a lease lifetime. */
const SILENT_MS = 3 * ROUND_MS;
/** A holder's lead is what it has had beyond its fair rate. With this much time's worth, it gets half a share. */
const HALVING_LEAD_MS = 250;
/** A longer lead counts as this much, so even the holder furthest ahead gets a fifth of another's share. */
const LONGEST_LEAD_MS = 1000;

interface BucketHolder extends Holder {
  /** When the store gave the last of its tokens. */
  chargedAt: number;
  /** Tokens drawn for it and not yet collected, and when the oldest were drawn. */
  credit: number;
  creditAt: number;
  /** Tokens that it has had beyond the fair rate, such as most of a burst. */
  lead: number;
  /** Its claim in the draw under way. */
  need: number;
  /** Its share of a short draw against the others': 1, or less while it has a lead. */
  weight: number;
  /** Its last grant told it to take a calm round. */
  calm: boolean;
  /** The key is overloaded and it got less than its claim, so it refuses the calls that find no tokens. */
  limited: boolean;
}

/**
 * Leases a key of a token bucket. Once a round it draws for all holders together, and splits what the store gave
 * max-min fairly. It grants only tokens that the store has already issued, so two owners at once can be unfair but
 * cannot over-admit.
 */
export class LeasePlan extends KeyPlan<BucketHolder> {
  private nextRoundAt = 0;
  private drawnAt = 0;
  private weighedAt: number | undefined;
  /** When a draw last came from a node's memory. */
  private degradedAt = Number.NEGATIVE_INFINITY;
  /** The tokens that the last draw asked for. */
  private wanted = 0;
  /** The store gave less than the last draw asked. */
  private contended = false;
  /** It did so twice in a row. */
  private overloaded = false;
  /** Since when demand has been far below the limit. */
  private calmSince = Number.POSITIVE_INFINITY;
  private calm = false;
  /** The store's answer to the last draw. */
  private last: Verdict = verdict(true, 0, 0, 0, 0, false);
  /** The fair rate of a holder is its demand up to `level`, and `spare` more. */
  private level = 0;
  private spare = 0;
  /** Scales a grant's `share`, the rate that a holder follows in an outage, to leave room for callers with no lease. */
  private readonly leasedFraction = new LeasedFraction();

  /** A round has begun, or this holder is short and there is plenty. */
  wantsDraw(id: string, now: number): boolean {
    const holder = this.holders.get(id);
    if (holder === undefined || !worthLeasing(this.limit, this.holders.size, holder.cost)) return false;
    if (this.roundEnd(now) > this.nextRoundAt) return true;
    return !this.contended && holder.held + holder.credit < this.stockOf(holder) / 2;
  }

  /** Draws for everyone. */
  draw(now: number): Step {
    const { limit } = this;
    this.judgeCalm(now);
    this.nextRoundAt = this.roundEnd(now);
    this.drawnAt = now;
    const demands: number[] = [];
    let needed = 0;
    let outstanding = 0;
    for (const holder of this.holders.values()) {
      const silence = now - holder.seenAt;
      const active =
        silence < SILENT_MS + (holder.calm ? CALM_ROUND_MS : 0) && worthLeasing(limit, this.holders.size, holder.cost);
      const left = Math.max(0, holder.held - (holder.demand * silence) / 1000);
      holder.need = active ? Math.max(0, this.stockOf(holder) - left - holder.credit) : 0;
      needed += holder.need;
      outstanding += holder.held + holder.credit;
      if (active) demands.push(holder.demand);
    }
    const rate = tokensIn(limit, 1000);
    this.level = fairLevel(rate, demands);
    this.spare = Math.max(0, rate - demands.reduce((sum, demand) => sum + demand, 0)) / Math.max(1, demands.length);
    this.weigh(Math.min(this.level, rate) / 1000, now);
    // Bounding the tokens out on lease bounds a later spike, and leaves most of a large burst to any caller.
    const room = Math.floor(tokensIn(limit, LEASE_LIFETIME_MS / 2) - outstanding);
    this.wanted = Math.max(0, Math.min(Math.ceil(needed), room));
    // Callers too light to hold a lease are decided in the store, and find these tokens there.
    const keep = Math.ceil(Math.min(limit.capacity / 20, tokensIn(limit, 5)));
    return step(limit, this.key, DRAW, this.wanted, keep);
  }

  /** Splits what the store gave into the holders' credits. Each then `collect`s its own. */
  distribute(v: Verdict): void {
    const tokens = v.drawn;
    const holders = [...this.holders.values()];
    const level = fairLevel(
      tokens,
      holders.map((holder) => holder.need),
      holders.map((holder) => holder.weight),
    );
    // One short draw may be the end of a burst, which the store should decide to the last token.
    this.overloaded = this.contended && tokens < this.wanted;
    this.contended = tokens < this.wanted;
    if (this.contended && this.calm) {
      this.calm = false;
      this.nextRoundAt = this.roundEnd(this.drawnAt);
    }
    this.last = v;
    this.leasedFraction.drew(this.limit, tokens, this.overloaded, this.drawnAt);
    for (const holder of holders) {
      if (holder.credit < 1) {
        // A fraction left from a draw during an outage was never issued by the store, so it is dropped.
        if (!v.degraded && this.degradedAt >= holder.creditAt) holder.credit = 0;
        holder.creditAt = this.drawnAt;
      }
      const part = Math.min(holder.need, level * holder.weight);
      holder.credit += part;
      holder.limited = this.overloaded && part < holder.need;
      holder.need = 0;
    }
    if (v.degraded) this.degradedAt = this.drawnAt;
  }

  collect(id: string, now: number): Grant {
    const holder = this.holders.get(id);
    if (holder === undefined || !worthLeasing(this.limit, this.holders.size, holder.cost)) return DECLINED;
    const tokens = Math.floor(holder.credit + 1e-9);
    const degraded = this.degradedAt >= holder.creditAt;
    holder.credit -= tokens;
    holder.held += tokens;
    holder.calm = this.calm;
    // Tokens from a node's memory must not be handed back to the store.
    if (tokens > 0) holder.chargedAt = degraded ? 0 : this.last.at;
    return {
      tokens,
      ttlMs: Math.max(0, holder.creditAt + LEASE_LIFETIME_MS - now),
      renewInMs: Math.max(1, this.nextRoundAt - now),
      calm: this.calm,
      limited: holder.limited,
      shared: this.holders.size > 1,
      share: (Math.min(holder.demand, this.level) + this.spare) * this.leasedFraction.part,
      remaining: this.last.remaining,
      resetMs: this.last.resetMs,
      chargedAt: holder.chargedAt,
      degraded,
    };
  }

  protected newHolder(): BucketHolder {
    return {
      sequence: -1,
      seenAt: 0,
      demand: 0,
      cost: 1,
      held: 0,
      chargedAt: 0,
      credit: 0,
      creditAt: 0,
      lead: 0,
      need: 0,
      weight: 1,
      calm: false,
      limited: false,
    };
  }

  protected record(holder: BucketHolder, renewal: Renewal, unspent: number): number {
    const returned = Math.min(renewal.returned, unspent);
    this.refund(returned, holder.chargedAt);
    holder.lead += renewal.consumed + renewal.direct;
    this.leasedFraction.count(renewal.direct - returned);
    return returned;
  }

  protected refundUncollected(holder: BucketHolder): void {
    if (this.degradedAt < holder.creditAt) this.refund(Math.floor(holder.credit), this.last.at);
  }

  /** Reduces each holder's lead by its fair share of the time that has passed. Those still ahead get less until the others catch up. */
  private weigh(fairPerMs: number, now: number): void {
    this.weighedAt ??= now;
    const elapsed = now - this.weighedAt;
    // When demand jumps, the first draws overstate the fair rate, which would wipe out every lead.
    if (elapsed < ROUND_MS) return;
    this.weighedAt = now;
    for (const holder of this.holders.values()) {
      holder.lead = Math.min(Math.max(0, holder.lead - fairPerMs * elapsed), fairPerMs * LONGEST_LEAD_MS);
      holder.weight = holder.lead > 0 ? 1 / (1 + holder.lead / (fairPerMs * HALVING_LEAD_MS)) : 1;
    }
  }

  /** Calm: for a while now, the holders have asked for under half the rate, and their stocks take little of the bucket. */
  private judgeCalm(now: number): void {
    let [demand, stock] = [0, 0];
    for (const holder of this.holders.values()) {
      demand += holder.demand;
      stock += stockFor(holder.demand, holder.cost, CALM_ROUND_MS);
    }
    const spare = Math.min(this.limit.capacity, tokensIn(this.limit, LEASE_LIFETIME_MS)) / 2;
    const roomy = !this.contended && demand < tokensIn(this.limit, 500) && stock < spare;
    this.calmSince = roomy ? Math.min(this.calmSince, now) : Number.POSITIVE_INFINITY;
    this.calm = now - this.calmSince >= CALM_ROUND_MS;
  }

  private get round(): number {
    if (this.calm) return CALM_ROUND_MS;
    return this.overloaded ? overloadRoundMs(this.limit) : roundMs(this.limit);
  }

  private stockOf(holder: Holder): number {
    return stockFor(holder.demand, holder.cost, this.round);
  }

  private roundEnd(now: number): number {
    return this.endOfRound(now, this.round);
  }
}
