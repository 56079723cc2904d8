import { type Grant, MAX_RETURNED_LOTS, type Renewal, type ReturnedLot } from './terms.js';

/** The tokens of one grant: those before position `end` in the count of all tokens granted. */
export interface Lot {
  readonly end: number;
  expiresAt: number;
  readonly chargedAt: number;
}

/** The tokens that a holder has in hand, and what has become of the others since its last renewal. */
export class Stock {
  /** Tokens are spent oldest first, so two running totals describe the stock: those granted, and those spent or handed back. */
  private granted = 0;
  private gone = 0;
  private readonly lots: Lot[] = [];
  private nextExpiry = Number.POSITIVE_INFINITY;
  /** When a lot last expired or was handed back. */
  private lotEndedAt = 0;
  /** Up to this position in the count of tokens granted, they may be from a node's memory. 0 if none are. */
  private degradedUntil = 0;
  /** When the last tokens from a node's memory had been spent, and those from the store began. */
  private degradedEndedAt = 0;
  /** The charge that a refund of the tokens last taken must quote. */
  chargedAt = 0;

  // Since the last renewal.
  private consumed = 0;
  private returned = 0;
  private readonly returnedLots: ReturnedLot[] = [];

  /** On a `window`, each token is tied to the charge that it came from. */
  constructor(private readonly window: boolean) {}

  get held(): number {
    return this.granted - this.gone;
  }

  /** Whether the tokens last taken may have come from a node's memory, not from the store. */
  get degraded(): boolean {
    return this.degradedUntil > 0;
  }

  /** The lot that the next token comes from. */
  get nextLot(): Lot | undefined {
    for (const lot of this.lots) if (lot.end > this.gone) return lot;
    return undefined;
  }

  leftOf(lot: Lot): number {
    return lot.end - this.gone;
  }

  add({ tokens, chargedAt, degraded }: Grant, expiresAt: number): void {
    this.chargedAt = chargedAt;
    if (tokens === 0) return;
    this.granted += tokens;
    if (degraded) this.degradedUntil = this.granted;
    // Lots leave in order, so an older one may not outlast this one.
    for (let i = this.lots.length - 1; i >= 0 && this.lots[i]!.expiresAt > expiresAt; i--)
      this.lots[i]!.expiresAt = expiresAt;
    this.lots.push({ end: this.granted, expiresAt, chargedAt });
    this.nextExpiry = this.lots[0]!.expiresAt;
  }

  /** Takes `cost` tokens if that leaves at least `reserve`. */
  take(cost: number, reserve: number, now: number): boolean {
    if (now >= this.nextExpiry) this.expire(now);
    const usable = this.held - reserve;
    if (usable < cost || usable === 0 || (this.window && !this.turnToLotOf(cost))) return false;
    if (this.degraded && this.gone >= this.degradedUntil) [this.degradedUntil, this.degradedEndedAt] = [0, now];
    this.consume(cost);
    return true;
  }

  /** For tokens that are known to be here, and good. */
  consume(tokens: number): void {
    this.gone += tokens;
    this.consumed += tokens;
  }

  /** Undoes a take. False if the tokens must be refunded in the store instead. */
  putBack(cost: number, takenAt: number, degraded: boolean, chargedAt: number): boolean {
    if (this.window && !degraded && chargedAt !== this.nextLot?.chargedAt) return false;
    this.consumed -= cost;
    // Tokens from a node's memory must not come back among the store's.
    if (degraded && (!this.degraded || takenAt < Math.max(this.lotEndedAt, this.degradedEndedAt))) return true;
    // If a lot has gone since, these tokens may be as old as it was.
    if (this.window ? chargedAt === this.nextLot?.chargedAt : takenAt >= this.lotEndedAt) this.gone -= cost;
    else if (!this.window) this.returned += cost;
    return true;
  }

  /** Hands back the lots that have expired, or will within `aheadMs`. */
  expire(now: number, aheadMs: number = 0): void {
    while (this.lots.length > 0 && this.lots[0]!.expiresAt <= now + aheadMs) {
      this.handBack(this.lots[0]!.end - this.gone);
      this.lots.shift();
      this.lotEndedAt = now;
    }
    this.nextExpiry = this.lots[0]?.expiresAt ?? Number.POSITIVE_INFINITY;
  }

  /** Gives up the oldest tokens, for the next renewal to return. */
  handBack(tokens: number): void {
    for (const end = this.gone + tokens; this.gone < end; ) {
      const lot = this.nextLot ?? { end, chargedAt: 0 };
      const part = Math.min(end, lot.end) - this.gone;
      // The store never issued what came from a node's memory, so it must not get that back.
      this.noteReturn(part - Math.min(part, Math.max(0, this.degradedUntil - this.gone)), lot.chargedAt);
      this.gone += part;
    }
  }

  /** Hands back every token, and lets none that was taken before `now` come back into the stock. */
  clear(now: number): void {
    this.handBack(this.held);
    this.lotEndedAt = now;
  }

  /** Its part of a renewal. The counts then start afresh. */
  report(): Pick<Renewal, 'held' | 'consumed' | 'returned' | 'returnedLots'> {
    const { held, returned } = this;
    const consumed = Math.max(0, this.consumed);
    this.consumed -= consumed;
    this.returned = 0;
    return { held, consumed, returned, returnedLots: this.returnedLots.splice(0, MAX_RETURNED_LOTS) };
  }

  /**
   * A window's call is paid from one lot, so that a refund finds all its tokens in one charge. This hands back what is
   * left of earlier lots that are too small. False if every lot is.
   */
  private turnToLotOf(cost: number): boolean {
    let start = this.gone;
    for (const lot of this.lots) {
      if (lot.end > start && lot.end - start >= cost) {
        if (start > this.gone) this.handBack(start - this.gone);
        this.chargedAt = lot.chargedAt;
        return true;
      }
      start = Math.max(start, lot.end);
    }
    return false;
  }

  private noteReturn(tokens: number, chargedAt: number): void {
    const last = this.returnedLots.at(-1);
    if (!this.window) this.returned += tokens;
    else if (last?.chargedAt === chargedAt) last.tokens += tokens;
    else if (tokens > 0) this.returnedLots.push({ tokens, chargedAt });
  }
}
