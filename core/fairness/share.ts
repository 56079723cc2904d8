// The accounts of a contended key form two levels: its priorities, and the tenants of each priority.

/** A caller that has been quiet for this long is no longer expected, and its share is lent. */
const ACTIVE_MS = 2000;
/** A caller that had to wait may be busy with what it got. It counts as active for half a period, up to this. */
const LONGEST_ACTIVE_MS = 30_000;
/** Tokens are kept for a refused caller until this long after the time that it was told to come back. */
const RETURN_MS = 1000;
/** A rate is not judged over less than this. */
const SHORTEST_SAMPLE_MS = 20;

/** What one priority or one tenant has had of a key, and what it asks for. */
export class Share {
  /** The tokens that it has had, divided by its weight. A permit counts by how long it was held. */
  served = Number.NEGATIVE_INFINITY;
  /** On a concurrency rule: the permits that it holds. */
  held = 0;
  /** Its calls that wait, and their tokens. */
  waiters = 0;
  queued = 0;
  seenAt = 0;
  /** How long its calls can wait. At 0, a call must find its tokens free. */
  maxWaitMs = 0;
  private maxWaitAt = Number.NEGATIVE_INFINITY;
  /** The free tokens that its last refused call needed, until that call is no longer expected back. */
  private need = 0;
  private needUntil = 0;
  private largest = 0;
  private largestAt = 0;
  private asked = 0;
  private lastCost = 0;
  private askedSince = 0;
  /** How long it has had waiters since then, up to `waitedAt`. */
  private waitedMs = 0;
  private waitedAt = 0;

  /** A weight of 0 gets only what no other wants. */
  constructor(
    readonly name: string,
    public weight: number,
  ) {}

  /** The lowest is served first. */
  get rank(): number {
    return this.weight === 0 ? Number.MAX_VALUE : this.served + this.held / this.weight;
  }

  /** Of its recent calls. */
  get largestCost(): number {
    return this.largest;
  }

  /** Counts a call, whatever comes of it. Its rate is judged over about `overMs`. */
  ask(cost: number, waitMs: number, now: number, overMs: number): void {
    this.countWait(now);
    if (this.asked === 0 || (this.waiters === 0 && now - this.seenAt > Math.max(ACTIVE_MS, overMs))) {
      this.asked = this.waitedMs = 0;
      this.askedSince = now;
    } else if (now - this.askedSince > overMs) {
      this.asked /= 2;
      this.waitedMs /= 2;
      this.askedSince = (this.askedSince + now) / 2;
    }
    this.asked += cost;
    this.lastCost = cost;
    this.seenAt = now;
    if (cost >= this.largest || now - this.largestAt > ACTIVE_MS) {
      this.largest = cost;
      this.largestAt = now;
    }
    // A waiter's first try is a call that does not wait, so a refusal followed by a wait says nothing.
    if (waitMs <= this.maxWaitMs || now - this.maxWaitAt > ACTIVE_MS || this.needAt(now) > 0) {
      this.maxWaitMs = waitMs;
      this.maxWaitAt = now;
    }
  }

  /** Call before `waiters` changes. */
  countWait(now: number): void {
    if (this.waiters > 0) this.waitedMs += now - this.waitedAt;
    this.waitedAt = now;
  }

  /** Whether more of its calls are expected. */
  isActive(perMs: number, now: number): boolean {
    if (this.isUnsatisfied(now) || this.held > 0 || now - this.seenAt <= ACTIVE_MS) return true;
    return now - this.seenAt <= Math.min(LONGEST_ACTIVE_MS, perMs / 2) && this.isHeldUp(now);
  }

  /**
   * In tokens a millisecond. One call alone gives 0. Callers that mostly wait give infinity, since they ask only as
   * fast as they are served.
   */
  demand(now: number): number {
    if (this.isHeldUp(now)) return Number.POSITIVE_INFINITY;
    return Math.max(0, this.asked - this.lastCost) / Math.max(SHORTEST_SAMPLE_MS, now - this.askedSince);
  }

  /** Keeps the largest need. Otherwise a small call would cancel the tokens that are being saved for a large one. */
  refused(need: number, retryAt: number, now: number): void {
    if (need < this.needAt(now)) return;
    this.need = need;
    this.needUntil = retryAt + RETURN_MS;
  }

  /** The refused call has come back and gone ahead. */
  satisfied(): void {
    this.needUntil = 0;
  }

  isUnsatisfied(now: number): boolean {
    return this.waiters > 0 || this.needAt(now) > 0;
  }

  needAt(now: number): number {
    return now < this.needUntil ? this.need : 0;
  }

  private isHeldUp(now: number): boolean {
    this.countWait(now);
    return this.waitedMs > Math.max(SHORTEST_SAMPLE_MS, (now - this.askedSince) / 2);
  }
}
