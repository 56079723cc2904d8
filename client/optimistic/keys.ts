import { tokensIn } from '../../core/leases/terms.js';
import { type Limit, periodLeftMs } from '../../core/limits/limit.js';
import { allowanceOf, marginOf, NEWCOMERS, widestMargin } from '../../core/limits/optimistic.js';
import { CHARGE, type Step, usedOf, type Verdict, verdict } from '../../core/limits/step.js';
import type { Clock } from '../../runtime/clock.js';
import { KeyTable, type Linked } from './table.js';

/** Past this many keys, those that are far from their limit are forgotten once their counts are confirmed. */
const KEPT_KEYS = 100_000;
/** Past this many, a new key is decided in the store. Forgetting any of the rest would break the bound. */
const MAX_KEYS = 400_000;
const ASKED_A_SWEEP = 256;
/** The end of a calendar period is decided in the store, since a count that came late would be billed to the next. */
const LAST_MOMENTS_MS = 2000;
/** By then every process has heard of one that joined. */
const JOINING_MS = 1500;

/** What this process knows of one key. Times are by `Clock.now`, and whole, which V8 stores without an allocation. */
export interface OptimisticKey extends Linked<OptimisticKey> {
  limit: Limit;
  /** As the store last told it, in the answer to what was asked at `heardAt`. It has all run out by `resetAt`. */
  used: number;
  heardAt: number;
  resetAt: number;
  /** It is taken to be full only because the store has not answered for it. */
  doubted: boolean;
  /** Tokens admitted here that the store has not confirmed, and those of them that it has not been sent. */
  unconfirmed: number;
  unsent: number;
  /** Where it waits to be sent. */
  queue: 'none' | 'later' | 'soon';
  /** Resolves when the count that was last sent has its answer. Undefined from then on. */
  sending: Promise<void> | undefined;
}

/** The time until a key with this usage, just charged, is back to its full allowance. */
function resetAfterCharge(limit: Limit, used: number, storeNow: number): number {
  if (limit.traits.bucket) return used / tokensIn(limit, 1);
  return limit.traits.aligned ? periodLeftMs(limit, storeNow) : limit.perMs;
}

/** Admits calls on optimistic keys from what was last heard of them. `OptimisticSync` tells the store. */
export class OptimisticKeys {
  /** Clients and nodes, as the cluster last counted them. */
  processes = 0;
  private joinedAt: number;
  /** The store's clock, less this process's. It errs early, as a refund needs. */
  private storeOffsetMs: number;
  /** False from when a request to the store fails until one succeeds. */
  private storeAnswers = true;
  private readonly keys = new KeyTable<OptimisticKey>();

  constructor(clock: Clock) {
    this.joinedAt = clock.now();
    this.storeOffsetMs = clock.steadyNow() - this.joinedAt;
  }

  get(rule: string, key: string): OptimisticKey | undefined {
    return this.keys.get(rule, key);
  }

  storeTime(now: number): number {
    return now + this.storeOffsetMs;
  }

  /** Takes `cost` from the key's allowance. Undefined, with nothing taken, if the store must decide. */
  take(limit: Limit, key: string, cost: number, now: number): OptimisticKey | undefined {
    const known = this.keys.get(limit.rule, key);
    if (known && now >= known.resetAt) known.used = 0;
    const unconfirmed = (known?.unconfirmed ?? 0) + cost;
    const allowance = this.allowance(limit, cost, now);
    const left = limit.capacity - (known?.used ?? 0) - unconfirmed;
    if (cost === 0 || unconfirmed > allowance || left < marginOf(limit, this.processes, allowance)) return undefined;
    if (limit.calendar && periodLeftMs(limit, this.storeTime(now)) < LAST_MOMENTS_MS) return undefined;
    const entry = known ?? this.add(limit, key);
    if (entry === undefined) return undefined;
    entry.limit = limit;
    entry.unconfirmed = unconfirmed;
    return entry;
  }

  /** Whether the key could run out of allowance before its count is sent in the usual time. */
  isShort({ limit, unconfirmed }: OptimisticKey, cost: number, now: number): boolean {
    return 2 * unconfirmed >= this.allowance(limit, cost, now);
  }

  /** For an admission that `take` has just made. */
  verdictOf({ limit, used, unconfirmed, heardAt }: OptimisticKey, now: number): Verdict {
    const refilled = limit.traits.bucket && used > 0 ? Math.min(used, Math.floor(tokensIn(limit, now - heardAt))) : 0;
    const inUse = used - refilled + unconfirmed;
    const storeNow = this.storeTime(now);
    return verdict(true, limit.capacity - inUse, 0, resetAfterCharge(limit, inUse, storeNow), storeNow, false);
  }

  /** Keeps what the store has said of a key. `now` is when the answer came. */
  hear(
    { limit, key, operation }: Step,
    v: Verdict,
    askedAt: number,
    now: number,
    known = this.get(limit.rule, key),
  ): void {
    this.storeAnswers = !v.degraded;
    if (v.degraded) {
      if (known) this.doubt(known, now);
      return;
    }
    this.storeOffsetMs = v.at - now;
    const entry = known ?? this.add(limit, key);
    if (entry === undefined) return;
    entry.limit = limit;
    // The store may already have a higher limit.
    const used = Math.max(0, Math.floor(usedOf(limit, v)));
    // Answers can overtake each other, so the answer to an earlier request is kept if it shows more usage.
    if (Math.floor(askedAt) >= entry.heardAt || used > entry.used) {
      entry.used = used;
      entry.doubted = false;
      entry.heardAt = Math.max(entry.heardAt, Math.floor(askedAt));
      entry.resetAt = Math.ceil(now + v.resetMs);
    }
    // Only the store's own decision can tell of a mark.
    if (v.crossed !== 0 && operation !== CHARGE) this.doubt(entry, askedAt);
    if (this.keys.size > KEPT_KEYS && isForgettable(entry)) this.keys.delete(entry);
  }

  /** The store has not answered for the key, so its allowance is not renewed: the next call asks a node. */
  doubt(entry: OptimisticKey, now: number): void {
    const { limit } = entry;
    this.storeAnswers = false;
    entry.doubted = true;
    entry.used = limit.capacity;
    entry.heardAt = Math.floor(now);
    entry.resetAt = Math.ceil(now + resetAfterCharge(limit, limit.capacity, this.storeTime(now)));
  }

  /** An operator has reset this key, so what it admitted before no longer counts. */
  forget(rule: string, key: string): void {
    const entry = this.get(rule, key);
    if (entry === undefined) return;
    entry.unconfirmed -= entry.unsent;
    entry.used = entry.unsent = 0;
  }

  /**
   * `down` says that no node answers, so that the cluster may stop counting this process. Returns doubted keys to ask
   * the store about: those of a long outage could otherwise fill the table for a whole period.
   */
  sweep(now: number, down: boolean): OptimisticKey[] {
    if (down) this.joinedAt = now;
    // Leaves room for new keys, whose `remaining` could otherwise never count down.
    const crowded = this.keys.size > 0.9 * KEPT_KEYS;
    const most = crowded && this.storeAnswers && !down ? ASKED_A_SWEEP : 0;
    const doubted: OptimisticKey[] = [];
    this.keys.sweep((entry) => {
      if (now >= entry.resetAt) return entry.unconfirmed === 0;
      if (entry.doubted && doubted.length < most) doubted.push(entry);
      return crowded && isForgettable(entry);
    });
    return doubted;
  }

  private allowance(limit: Limit, cost: number, now: number): number {
    const joining = this.processes === 0 || now - this.joinedAt < JOINING_MS;
    return allowanceOf(limit, joining ? Math.max(NEWCOMERS, this.processes) : this.processes, cost);
  }

  private add(limit: Limit, key: string): OptimisticKey | undefined {
    if (this.keys.size >= MAX_KEYS) return undefined;
    const entry: OptimisticKey = {
      hash: 0,
      next: undefined,
      limit,
      key,
      used: 0,
      heardAt: 0,
      resetAt: 0,
      doubted: false,
      unconfirmed: 0,
      unsent: 0,
      queue: 'none',
      sending: undefined,
    };
    return this.keys.add(entry) ? entry : undefined;
  }
}

/** A key that is unknown gets one allowance, which is right for one that had room. */
function isForgettable({ limit, used, unconfirmed }: OptimisticKey): boolean {
  return unconfirmed === 0 && limit.capacity - used > widestMargin(limit);
}
