import type { Limit } from '../limits/limit.js';
import {
  CALM_ROUND_MS,
  DECLINED,
  type Grant,
  MAX_RETURNED_LOTS,
  type Renewal,
  type ReturnedLot,
  roundMs,
  stockFor,
  tokensIn,
  tooSlowFor,
} from './terms.js';

/** A key with fewer calls than this in a second gives its lease up. */
const QUIET_CALLS = 5;
/** A limited holder spreads a grant over this part of the round, so that it is spent before the next. */
const PACED_PART = 0.8;
/** Below a quarter of the shortest round, so that an early renewal still belongs to its own round. */
const EARLY_MS = 1.5;
const CALM_EARLY_MS = CALM_ROUND_MS / 8;
/** With many leases, on a key far from its limit, sending this many calls to the store costs less than renewing early. */
const CALM_MISSES = 16;
/**
 * A caller that waits for each answer asks only as fast as it is served, so running dry says little of what it would
 * take. Its demand then counts this many times over, but only up to a small part of the key's rate.
 */
const DRY_GROWTH = 8;
const DRY_MOST = 1 / 16;
/** After this many slow renewals in a row, calls that find no tokens go to the store. One may be a pause. */
const SLOW_RENEWALS = 2;
/** After this many, the lease is given up. */
const MAX_SLOW_RENEWALS = 8;
/**
 * Reading the clock costs more than the rest of a decision, so one reading covers this many tokens, and at most a
 * sixteenth of the stock. Only a process that stalls between two calls can spend them after they have expired.
 */
const TOKENS_A_READING = 64;

/** A busy caller's next call comes sooner than this, and so is not taken for one that has waited. */
const SHORTEST_WAIT_MS = 10;

/** The tokens of one grant: those before position `end` in the count of all tokens granted. */
interface Lot {
  readonly end: number;
  expiresAt: number;
  readonly chargedAt: number;
}

/** A holder's local bucket for one key. Times are on the holder's monotonic clock. */
export class Lease {
  // What each decision reads and writes.
  /** Tokens that may be spent before the clock is read again. */
  private covered = 0;
  /** Tokens are spent oldest first, so two running totals describe the stock: those granted, and those spent or handed back. */
  private granted = 0;
  private gone = 0;
  /** Since the last renewal. */
  private asked = 0;
  private calls = 0;
  private consumed = 0;
  /** Up to this position in the count of tokens granted, they may be from a node's memory. 0 if none are. */
  private degradedUntil = 0;
  /** What the store last said is left there. */
  private inStore = 0;
  /** What a decision that this lease pays for says. */
  resetMs = 0;
  chargedAt = 0;

  private readonly lots: Lot[] = [];
  private nextExpiry = Number.POSITIVE_INFINITY;
  /** When a lot last expired or was handed back. */
  private lotEndedAt = 0;
  /** When the last tokens from a node's memory had been spent, and those from the store began. */
  private degradedEndedAt = 0;
  private pacedUntil = 0;
  private paceRate = 0;

  // Since the last renewal.
  private returned = 0;
  private readonly returnedLots: ReturnedLot[] = [];
  private direct = 0;
  private reportedAt: number;

  private demand = 0;
  private cost = 1;
  private quietCheckAt: number;
  private quietCalls = 0;
  private round: number;

  /** It is on a window, whose tokens are each tied to the charge that they came from. */
  private readonly window: boolean;
  /** When the key's usage ends, by the last grant. */
  private resetAt = 0;
  /** The last grant. */
  grant: Grant = DECLINED;
  /** If set, a call that finds no tokens here is refused. If not, it goes to the cluster. */
  limited = false;
  renewAt: number;
  /** The last renewal brought tokens, or none were needed, so another is worth trying ahead of time. */
  private canRenewEarly = false;
  /** Calls that have found no tokens since the last grant. */
  private misses = 0;
  /** Renewals in a row that took too long for the lease to carry the key's traffic. */
  private slowRenewals = 0;
  /** When the last call was told to come back, if it was refused. */
  retryAt = Number.POSITIVE_INFINITY;
  /** Its next renewal is its last. */
  ending = false;

  constructor(
    public limit: Limit,
    readonly key: string,
    now: number,
  ) {
    this.window = !limit.traits.bucket;
    this.round = roundMs(limit);
    this.reportedAt = now;
    this.renewAt = now;
    this.quietCheckAt = now + 1000;
  }

  get held(): number {
    return this.granted - this.gone;
  }

  /** An estimate of what the key has left. The bucket may have refilled since the stock was drawn. */
  get remaining(): number {
    return Math.min(this.limit.capacity, this.held + this.inStore);
  }

  /** Whether the tokens last taken may have come from a node's memory, not from the store. */
  get degraded(): boolean {
    return this.degradedUntil > 0;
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

  /** How long before `renewAt` its renewal may join a message that is leaving anyway. */
  get earlyMs(): number {
    return this.grant.calm ? CALM_EARLY_MS : EARLY_MS;
  }

  /** Counts demand. A call counts once, however often it tries to take. */
  ask(cost: number, calls: number = 1): void {
    this.asked += cost;
    this.calls += calls;
  }

  take(cost: number, now: number): boolean {
    this.covered = 0;
    if (now >= this.nextExpiry) this.expire(now);
    const usable = now < this.pacedUntil ? this.held - (this.pacedUntil - now) * this.paceRate : this.held;
    if (usable < cost || usable === 0 || (this.window && !this.turnToLotOf(cost))) return false;
    if (this.window) this.resetMs = Math.ceil(Math.max(0, Math.min(this.limit.perMs, this.resetAt - now)));
    this.retryAt = Number.POSITIVE_INFINITY;
    if (this.degraded && this.gone >= this.degradedUntil) [this.degradedUntil, this.degradedEndedAt] = [0, now];
    this.gone += cost;
    this.consumed += cost;
    return true;
  }

  /** `ask` and `take` in one, which seldom reads the clock. If the tokens are not here, nothing is counted. */
  spend(cost: number, clock: { now(): number }): boolean {
    if (cost > this.covered) return this.spendAt(cost, clock.now());
    this.covered -= cost;
    this.gone += cost;
    this.consumed += cost;
    this.ask(cost);
    return true;
  }

  /** Apart from `spend`, which must stay small for V8 to inline it. */
  private spendAt(cost: number, now: number): boolean {
    if (!this.take(cost, now)) return false;
    // A window's bound has no slack for a token that is spent late.
    const timeMatters =
      this.window || this.degraded || now < this.pacedUntil || now >= (this.nextLot?.expiresAt ?? 0) - this.round;
    if (!timeMatters) this.covered = Math.min(TOKENS_A_READING, Math.floor(this.held / 16));
    this.ask(cost);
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
    this.covered = 0;
    this.ask(-cost, -1);
    if (this.window && !degraded && chargedAt !== this.nextLot?.chargedAt) return false;
    this.consumed -= cost;
    // Tokens from a node's memory must not come back among the store's.
    if (degraded && (!this.degraded || takenAt < Math.max(this.lotEndedAt, this.degradedEndedAt))) return true;
    // If a lot has gone since, these tokens may be as old as it was.
    if (this.window ? chargedAt === this.nextLot?.chargedAt : takenAt >= this.lotEndedAt) this.gone -= cost;
    else if (!this.window) this.returned += cost;
    return true;
  }

  /**
   * For a call that finds too few tokens here: whether it could be refused only because the key's tokens are split
   * between this stock and the store. If so, the lease must end first. On a window, that is a call larger than what the
   * store has left. On a bucket, it is one that comes at the time that a refusal gave, with no other holder.
   */
  standsInTheWay(cost: number, now: number): boolean {
    return this.window ? this.held > 0 && cost > this.inStore : now >= this.retryAt && !this.grant.shared;
  }

  /** For a limited holder: about how long until `cost` can be taken. */
  waitMs(cost: number, now: number): number {
    if (this.held >= cost)
      return Math.max(SHORTEST_WAIT_MS, this.pacedUntil - now - (this.held - cost) / this.paceRate);
    return Math.max(SHORTEST_WAIT_MS, this.renewAt - now, ((cost - this.held) * 1000) / (this.grant.share || 1000));
  }

  /** A changed rule applies at once, so the tokens drawn under the old one go back. */
  change(limit: Limit, now: number): void {
    this.covered = 0;
    this.limit = limit;
    this.round = roundMs(limit);
    this.handBack(this.held);
    this.lotEndedAt = now;
    this.limited = false;
    this.grant = DECLINED;
    this.renewAt = now;
  }

  /** What to tell the owner now. With `release` set in the result, the lease is over. */
  renewal(now: number, release: boolean): Renewal {
    this.covered = 0;
    this.expire(now);
    this.measure(now);
    if (now >= this.quietCheckAt) {
      release ||= this.quietCalls < QUIET_CALLS;
      this.quietCalls = 0;
      this.quietCheckAt = now + 1000;
    }
    const stock = stockFor(this.demand, this.cost, this.grant.calm ? CALM_ROUND_MS : this.round);
    if (release) this.handBack(this.held);
    else if (this.held > 2 * stock) this.handBack(this.held - stock);
    const consumed = Math.max(0, this.consumed);
    const { demand, cost, held, returned, direct } = this;
    this.consumed -= consumed;
    this.returned = 0;
    this.direct = 0;
    const returnedLots = this.returnedLots.splice(0, MAX_RETURNED_LOTS);
    const { key, window } = this;
    return {
      rule: this.limit.rule,
      key,
      demand,
      cost,
      held,
      consumed,
      returned,
      direct,
      release,
      window,
      returnedLots,
    };
  }

  /** `sentAt` is when the renewal left: counted from there, tokens never outlive their lifetime. */
  accept(grant: Grant, sentAt: number, now: number): void {
    this.grant = grant;
    this.inStore = grant.remaining;
    this.resetMs = Math.ceil(grant.resetMs);
    this.resetAt = now + grant.resetMs;
    this.chargedAt = grant.chargedAt;
    this.covered = 0;
    this.judgeTrip(now - sentAt);
    this.limited = grant.limited && !this.slow;
    this.renewAt = now + grant.renewInMs;
    this.canRenewEarly = (grant.tokens > 0 || (grant.calm && this.held > 0)) && !grant.limited;
    this.misses = 0;
    this.pacedUntil = 0;
    // This owner does not know of the stock, and tells nothing of the key for its decisions to say.
    if (this.window && grant.chargedAt === 0 && !grant.degraded) this.handBack(this.held);
    if (grant.tokens === 0) return;
    this.granted += grant.tokens;
    if (grant.degraded) this.degradedUntil = this.granted;
    const expiresAt = sentAt + grant.ttlMs;
    // Lots leave in order, so an older one may not outlast this one.
    for (let i = this.lots.length - 1; i >= 0 && this.lots[i]!.expiresAt > expiresAt; i--)
      this.lots[i]!.expiresAt = expiresAt;
    this.lots.push({ end: this.granted, expiresAt, chargedAt: grant.chargedAt });
    this.nextExpiry = this.lots[0]!.expiresAt;
    if (grant.limited && grant.renewInMs > 0) {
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
    else if (this.grant.limited || tooSlowFor(limit, this.demand, tripMs)) this.slowRenewals++;
  }

  /** An average that forgets within about a round, whether renewals are a round or a moment apart. */
  private measure(now: number): void {
    const rounds = Math.max(1e-6, (now - this.reportedAt) / this.round);
    const kept = Math.exp(-rounds);
    const rate = (Math.max(0, this.asked) * 1000) / (rounds * this.round);
    this.demand = this.demand * kept + rate * (1 - kept);
    if (this.misses > 0)
      this.demand = Math.max(this.demand, Math.min(DRY_GROWTH * this.demand, DRY_MOST * tokensIn(this.limit, 1000)));
    if (this.calls > 0) this.cost = Math.max(1, this.asked / this.calls);
    this.quietCalls += this.calls;
    this.asked = 0;
    this.calls = 0;
    this.reportedAt = now;
  }

  private expire(now: number): void {
    while (this.lots.length > 0 && this.lots[0]!.expiresAt <= now) {
      this.handBack(this.lots[0]!.end - this.gone);
      this.lots.shift();
      this.lotEndedAt = now;
    }
    this.nextExpiry = this.lots[0]?.expiresAt ?? Number.POSITIVE_INFINITY;
  }

  /** The lot that the next token comes from. */
  private get nextLot(): Lot | undefined {
    for (const lot of this.lots) if (lot.end > this.gone) return lot;
    return undefined;
  }

  /**
   * A window's call is paid from one lot, so that a refund finds all its tokens in one charge. This hands back what is
   * left of earlier lots that are too small. False if every lot is.
   */
  private turnToLotOf(cost: number): boolean {
    let start = this.gone;
    for (const lot of this.lots) {
      if (lot.end > start && lot.end - start >= cost) {
        this.handBack(start - this.gone);
        this.chargedAt = lot.chargedAt;
        return true;
      }
      start = Math.max(start, lot.end);
    }
    return false;
  }

  private handBack(tokens: number): void {
    for (const end = this.gone + tokens; this.gone < end; ) {
      const lot = this.nextLot ?? { end, chargedAt: 0 };
      const part = Math.min(end, lot.end) - this.gone;
      // The store never issued what came from a node's memory, so it must not get that back.
      this.noteReturn(part - Math.min(part, Math.max(0, this.degradedUntil - this.gone)), lot.chargedAt);
      this.gone += part;
    }
  }

  private noteReturn(tokens: number, chargedAt: number): void {
    const last = this.returnedLots.at(-1);
    if (!this.window) this.returned += tokens;
    else if (last?.chargedAt === chargedAt) last.tokens += tokens;
    else if (tokens > 0) this.returnedLots.push({ tokens, chargedAt });
  }
}
