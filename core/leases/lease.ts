import type { Limit } from '../limits/limit.js';
import { Demand } from './demand.js';
import type { PrepaidTokens } from './prepaid.js';
import { Stock } from './stock.js';
import {
  CALM_ROUND_MS,
  DECLINED,
  type Grant,
  type Renewal,
  ROUND_MS,
  roundMs,
  stockFor,
  tokensIn,
  tooSlowFor,
} from './terms.js';

/** A limited holder spreads a grant over this part of the round, so that it is spent before the next. */
const PACED_PART = 0.8;
/** Below a quarter of the shortest round, so that an early renewal still belongs to its own round. */
const EARLY_MS = 1.5;
const CALM_EARLY_MS = CALM_ROUND_MS / 8;
/** With many leases, on a key far from its limit, sending this many calls to the store costs less than renewing early. */
const CALM_MISSES = 16;
/** After this many slow renewals in a row, calls that find no tokens go to the store. One may be a pause. */
const SLOW_RENEWALS = 2;
/** After this many, the lease is given up. */
const MAX_SLOW_RENEWALS = 8;
/** A busy caller's next call comes sooner than this, and so is not taken for one that has waited. */
const SHORTEST_WAIT_MS = 10;

/** A holder's side of one key: it spends the stock, and says when to renew. Times are on its monotonic clock. */
export class Lease {
  private readonly window: boolean;
  private readonly stock: Stock;
  private readonly demand: Demand;
  private round: number;
  /** The tokens that are set aside in `prepaid`, and their row there. The stock still counts them as held. */
  private setAside = 0;
  private row = 0;
  private pacedUntil = 0;
  private paceRate = 0;
  /** Tokens that calls got from the store since the last renewal. */
  private direct = 0;

  /** What the store last said is left there. */
  private inStore = 0;
  /** What a decision that this lease pays for says. */
  resetMs = 0;
  /** When the key's usage ends, by the last grant. */
  private resetAt = 0;
  /** The last grant. */
  grant: Grant = DECLINED;
  /** If set, a call that finds no tokens here is refused. If not, it goes to the cluster. */
  limited = false;
  renewAt: number;
  /** The last renewal brought tokens, or none were needed, so another is worth trying ahead of time. */
  private canRenewEarly = false;
  /** The last renewal said that there were tokens in hand. They may be gone by the time of its answer. */
  private reportedStock = false;
  /** Calls that have found no tokens since the last grant. */
  private misses = 0;
  /** Renewals in a row that took too long for the lease to carry the key's traffic. */
  private slowRenewals = 0;
  /** When the last call was told to come back, if it was refused. */
  retryAt = Number.POSITIVE_INFINITY;
  /** Calls that it has paid for, and that the statistics have yet to hear of. */
  uncounted = 0;
  /** Its next renewal is its last. */
  ending = false;

  constructor(
    public limit: Limit,
    readonly key: string,
    private readonly prepaid: PrepaidTokens,
    now: number,
  ) {
    this.window = !limit.traits.bucket;
    this.stock = new Stock(this.window);
    this.demand = new Demand(now);
    this.round = roundMs(limit);
    this.renewAt = now;
  }

  get held(): number {
    return this.stock.held - this.spentAside;
  }

  /** An estimate of what the key has left. The bucket may have refilled since the stock was drawn. */
  get remaining(): number {
    return Math.min(this.limit.capacity, this.held + this.inStore);
  }

  get degraded(): boolean {
    return this.stock.degraded;
  }

  get chargedAt(): number {
    return this.stock.chargedAt;
  }

  /** Renewals are slow, so a call should neither wait for one nor be refused for want of one. */
  get slow(): boolean {
    return this.slowRenewals >= SLOW_RENEWALS;
  }

  /** Renewals have stayed slow. Calls to the store overlap, so they deliver the limit from any distance. */
  get tooSlow(): boolean {
    return this.slowRenewals >= MAX_SLOW_RENEWALS;
  }

  /** Its rule no longer has leases of this kind. */
  get obsolete(): boolean {
    return !this.limit.leased || this.window === this.limit.traits.bucket;
  }

  /** For a limit whose last lease was too slow: one more slow renewal ends this one. */
  expectSlow(): void {
    this.slowRenewals = MAX_SLOW_RENEWALS - 1;
  }

  expectBusyBy(time: number): void {
    this.demand.expectBy(this.limit, time);
  }

  /** How long before `renewAt` its renewal may join a message that is leaving anyway. */
  get earlyMs(): number {
    return this.grant.calm ? CALM_EARLY_MS : EARLY_MS;
  }

  /** Counts demand. A call counts once, however often it tries to take. */
  ask(cost: number, calls: number = 1): void {
    this.demand.count(cost, calls);
  }

  take(cost: number, now: number): boolean {
    this.reclaim();
    if (!this.stock.take(cost, now < this.pacedUntil ? (this.pacedUntil - now) * this.paceRate : 0, now)) return false;
    if (this.window) this.resetMs = Math.ceil(Math.max(0, Math.min(this.limit.perMs, this.resetAt - now)));
    this.retryAt = Number.POSITIVE_INFINITY;
    return true;
  }

  /** `ask` and `take` in one, which also prepays the calls to come. If the tokens are not here, nothing is counted. */
  spend(cost: number, now: number): boolean {
    if (!this.take(cost, now)) return false;
    this.ask(cost);
    // A window's bound has no slack for a token that is spent late.
    if (!this.window && !this.degraded && now >= this.pacedUntil) this.prepay(now);
    return true;
  }

  /**
   * Counts a call that found no tokens here, and says whether to renew at once. Until the first grant the answer
   * is no: calls go on to the store, so that those of one turn stay in order.
   */
  miss(amongMany: boolean): boolean {
    return this.canRenewEarly && (++this.misses > CALM_MISSES || !(this.grant.calm && amongMany));
  }

  /** Counts tokens that a call got from the store because the lease had none. */
  countDirect(cost: number): void {
    this.direct += cost;
  }

  /** The store has answered a call itself. A window does not refill, so that level is newer than the grant's. */
  hear(remaining: number): void {
    if (this.window) this.inStore = remaining;
  }

  /** Undoes a take whose request another check refused. False if the tokens must be refunded in the store instead. */
  putBack(cost: number, takenAt: number, degraded: boolean = false, chargedAt: number = 0): boolean {
    this.reclaim();
    this.ask(-cost, -1);
    return this.stock.putBack(cost, takenAt, degraded, chargedAt);
  }

  /**
   * For a call that finds too few tokens here: whether it could be refused only because the key's tokens are split
   * between this stock and the store. If so, the lease must end first. On a window, that is a call larger than what the
   * store has left. On a bucket, it is one that comes at the time that a refusal gave, with no other holder.
   */
  standsInTheWay(cost: number, now: number): boolean {
    return this.window ? this.held > 0 && cost > this.inStore : now >= this.retryAt && !this.grant.shared;
  }

  /** Whether this holder's share would take too long to cover a call, while its smaller ones spend it. */
  isTooLarge(cost: number): boolean {
    return this.grant.shared && cost > Math.max(1, this.held, (this.grant.share * ROUND_MS) / 1000);
  }

  /** For a limited holder: about how long until `cost` can be taken. */
  waitMs(cost: number, now: number): number {
    if (this.held >= cost)
      return Math.max(SHORTEST_WAIT_MS, this.pacedUntil - now - (this.held - cost) / this.paceRate);
    return Math.max(SHORTEST_WAIT_MS, this.renewAt - now, ((cost - this.held) * 1000) / (this.grant.share || 1000));
  }

  /** A changed rule applies at once, so the tokens drawn under the old one go back. */
  change(limit: Limit, now: number): void {
    this.reclaim();
    this.limit = limit;
    this.round = roundMs(limit);
    this.stock.clear(now);
    this.limited = false;
    this.grant = DECLINED;
    this.renewAt = now;
  }

  /** What to tell the owner now. With `release` set in the result, the lease is over. */
  renewal(now: number, last: boolean): Renewal {
    const { stock, demand, key, window, direct } = this;
    this.reclaim();
    // Tokens that would expire during a long round are swapped for fresh ones now.
    stock.expire(now, this.grant.calm ? CALM_ROUND_MS : 0);
    demand.measure(now, this.round);
    const { calm, shared } = this.grant;
    // Only where no other holder wants the tokens.
    if (calm || !shared) demand.holdGrowth(now);
    if (this.misses > 0) demand.grow(this.limit, calm && !shared, now);
    const release = demand.checkQuiet(now) || last;
    const wanted = stockFor(demand.rate, demand.cost, calm ? CALM_ROUND_MS : this.round);
    if (release) stock.handBack(stock.held);
    else if (stock.held > 2 * wanted) stock.handBack(stock.held - wanted);
    this.direct = 0;
    const { held, consumed, returned, returnedLots } = stock.report();
    this.reportedStock = held > 0;
    const { rule } = this.limit;
    const { rate, cost } = demand;
    return { rule, key, demand: rate, cost, held, consumed, returned, direct, release, window, returnedLots };
  }

  /** `sentAt` is when the renewal left: counted from there, tokens never outlive their lifetime. */
  accept(grant: Grant, sentAt: number, now: number): void {
    this.reclaim();
    this.grant = grant;
    this.inStore = grant.remaining;
    this.resetMs = Math.ceil(grant.resetMs);
    this.resetAt = now + grant.resetMs;
    this.judgeTrip(now - sentAt);
    this.limited = grant.limited && !this.slow;
    this.renewAt = now + grant.renewInMs;
    this.canRenewEarly = (grant.tokens > 0 || (grant.calm && this.reportedStock)) && !grant.limited;
    this.misses = 0;
    this.pacedUntil = 0;
    // This owner does not know of the stock, and tells nothing of the key for its decisions to say.
    if (this.window && grant.chargedAt === 0 && !grant.degraded) this.stock.handBack(this.held);
    this.stock.add(grant, sentAt + grant.ttlMs);
    if (grant.tokens > 0 && grant.limited && grant.renewInMs > 0) {
      this.pacedUntil = now + grant.renewInMs * PACED_PART;
      this.paceRate = grant.tokens / (grant.renewInMs * PACED_PART);
    }
  }

  /** The renewal got no answer. The tokens in hand stay good, but no refusal can rest on an old grant. */
  fail(now: number): void {
    this.limited = false;
    this.canRenewEarly = false;
    this.misses = 0;
    this.renewAt = now + this.round;
  }

  private judgeTrip(tripMs: number): void {
    const { limit } = this;
    if (!tooSlowFor(limit, tokensIn(limit, 1000), tripMs)) this.slowRenewals = 0;
    else if (this.grant.limited || tooSlowFor(limit, this.demand.rate, tripMs)) this.slowRenewals++;
  }

  /** Sets aside the rest of the oldest lot, but not for the last round of its life, when each call reads the clock. */
  private prepay(now: number): void {
    const lot = this.stock.nextLot;
    if (lot === undefined || now >= lot.expiresAt - this.round) return;
    const tokens = this.stock.leftOf(lot);
    this.row = this.prepaid.start(this.key, this, tokens, lot.expiresAt - this.round);
    this.setAside = tokens;
  }

  private get spentAside(): number {
    return this.setAside === 0 ? 0 : this.setAside - this.prepaid.unspent(this.row);
  }

  /** Accounts for the prepaid tokens that were spent, and takes the rest back. It comes before any change to the stock. */
  private reclaim(): void {
    if (this.setAside === 0) return;
    const spent = this.spentAside;
    this.stock.consume(spent);
    this.demand.count(spent, this.prepaid.stop(this.key, this.row));
    this.setAside = 0;
  }
}
