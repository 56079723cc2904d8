import type { HeldPermits } from '../../core/fairness/held-permits.js';
import type { LastRefusal } from '../../core/fairness/last-refusal.js';
import type { Line, Tenant } from '../../core/fairness/line.js';
import type { ResumePace } from '../../core/fairness/resume.js';
import { leastWaitMs, peekCostFor } from '../../core/fairness/waits.js';
import { tokensIn } from '../../core/leases/terms.js';
import { PEEK, refuses, step, type Verdict } from '../../core/limits/step.js';
import type { Call } from './call.js';
import { StoreCall } from './store-call.js';

/** Of each kind of call, in one round. More would hold Redis for too long. */
export const MAX_CALLS = 1024;
/** The wait before the next round when no exact time is known, as while tokens are kept for others or the store fails. */
export const SHORT_SLEEP_MS = 25;

/** The key that a round decides for. */
export interface RoundHost {
  readonly key: string;
  readonly line: Line<Call>;
  readonly permits: HeldPermits;
  readonly pace: ResumePace;
  readonly lastRefusal: LastRefusal;
  threshold(tenant: Tenant, need: number, waits: boolean, now: number): number;
  /** The call's steps, under the rules as they are now. */
  stepsOf(call: Call): Call['ticket']['steps'];
  dequeue(call: Call): void;
  /** The store did not take a waiter's charge, so it is first in line again. */
  putBack(call: Call): void;
  /** To be judged again, in the next round. */
  reconsider(call: Call): void;
  giveUp(call: Call, shortByMs: number): void;
  answer(call: Call, verdicts: Verdict[] | undefined): void;
}

/** One round of decisions on a key. It hands out the tokens that the store said were free, and has the store charge them. */
export class Round {
  readonly storeCall = new StoreCall();
  /** Until the next round is due, if callers are left waiting. It is known once the store has answered. */
  sleepMs = SHORT_SLEEP_MS;
  /** The fewest free tokens with which a waiter could go ahead of the first. */
  private passingAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly host: RoundHost,
    private free: number,
    private readonly now: number,
  ) {}

  /** Admits the waiters whose turn it is, as far as the tokens go. */
  serveWaiters(): void {
    for (let call = this.pick(); call; call = this.pick()) {
      this.host.dequeue(call);
      this.admit(call);
      if (this.storeCall.size < MAX_CALLS) continue;
      this.sleepMs = 0;
      return;
    }
  }

  /** For a call that is not in the queue. True if it is admitted. */
  decide(call: Call): boolean {
    const { host, now } = this;
    const { line, pace } = host;
    const { tenant, need } = call;
    const promised = host.lastRefusal.promises(need, now) && line.isPlain(tenant, need);
    const threshold = promised ? need : host.threshold(tenant, need, false, now);
    // Waiters take each turn of the pace as it comes. So a call that goes before them takes the next one early.
    const inPace = pace.waitMs(now) === 0 || (!pace.paused && !call.waits && line.isFirst(tenant));
    const admitted = threshold <= this.free && inPace;
    if (admitted) this.admit(call);
    else this.refuse(call, threshold - need, inPace ? 0 : pace.waitMs(now));
    return admitted;
  }

  /** Refuses a new waiter whose turn cannot come in time. */
  judgeWait(call: Call): void {
    const { host, now, free } = this;
    const { line, pace } = host;
    const { limit } = line;
    if (limit.concurrent || this.isSure(call)) return;
    const ahead = line.tokensAhead(call);
    const tokens = ahead + call.need;
    const resumeMs = pace.waitMs(now) + pace.timeFor(limit, ahead);
    const leftMs = call.until - now;
    if (call.ticket.withinBurst && ahead + call.cost > free) {
      host.giveUp(call, (ahead + call.cost - free) / tokensIn(limit, 1));
    } else if (resumeMs > leftMs) {
      host.giveUp(call, resumeMs);
    } else if (leftMs < (Math.ceil(tokens / limit.limit) + 1) * limit.perMs) {
      const { left } = call.tenant;
      this.peek(peekCostFor(limit, tokens), (v) => {
        const waitMs = leastWaitMs(limit, tokens, v);
        if (waitMs <= leftMs || !call.queued) return;
        // Those ahead of it may just have been refused too.
        const soonerMs = waitMs - (call.tenant.left - left) / tokensIn(limit, 1);
        if (soonerMs > leftMs) host.giveUp(call, soonerMs);
        else host.reconsider(call);
      });
    }
  }

  /** Finds out when the next waiter's tokens will be free. */
  planSleep(call: Call): void {
    const { host, now } = this;
    const { limit } = host.line;
    const threshold = Math.min(this.passingAt, host.threshold(call.tenant, call.need, true, now));
    const longestMs = threshold > call.need ? Math.max(SHORT_SLEEP_MS, limit.perMs / 64) : Number.POSITIVE_INFINITY;
    if (this.sleepMs === 0) return;
    if (host.pace.waitMs(now) > 0) {
      this.sleepMs = host.pace.waitMs(now);
    } else if (limit.concurrent) {
      // A release wakes the line, unless it was made before its node heard that the key is contended. So poll too.
      this.sleepMs = Math.max(SHORT_SLEEP_MS, (now - call.firstAt) / 2);
    } else if (limit.traits.paces) {
      this.sleepMs = Math.max(1, Math.min(longestMs, (threshold - this.free) / tokensIn(limit, 1)));
    } else {
      this.peek(Math.min(limit.capacity, Math.ceil(threshold)), ({ fits, waitMs }) => {
        // Where a charge has failed, the tokens or the order are not as planned.
        if (host.line.next() !== call || this.sleepMs === 0) return;
        if (!fits || threshold <= limit.capacity) this.sleepMs = Math.min(longestMs, fits ? 1 : waitMs);
        // It must not hold the others up for tokens that come too late for it.
        if (threshold === call.need && !fits && now + waitMs > call.until) host.giveUp(call, waitMs);
      });
    }
  }

  /** Whether a bucket refills in good time for all that wait, even at the third of its rate that a cold key has. */
  private isSure({ ticket, need, until }: Call): boolean {
    const { line, pace } = this.host;
    const plain = line.limit.traits.bucket && !ticket.withinBurst && pace.waitMs(this.now) === 0;
    return plain && 3 * (line.queued + need) < tokensIn(line.limit, until - this.now);
  }

  private pick(): Call | undefined {
    const { host, now, free } = this;
    const { line } = host;
    const first = line.next();
    if (first === undefined) return undefined;
    first.firstAt = Math.min(first.firstAt, now);
    if (host.pace.waitMs(now) > 0) return undefined;
    const threshold = host.threshold(first.tenant, first.need, true, now);
    if (threshold <= free) return first;
    // Saving a window's tokens up for a large call wastes them. Within a period, another large call's tokens come back
    // all at once, so for that long smaller calls that are nearly due may go first.
    const { traits, perMs } = line.limit;
    if (traits.bucket || now - first.firstAt > Math.min(perMs, first.ticket.waitMs / 4)) return undefined;
    const kept = threshold - first.need;
    const close = line.closeBehind(first);
    this.passingAt = Math.min(...close.map(({ need }) => need + kept));
    return close.find(({ need }) => need + kept <= free);
  }

  private admit(call: Call): void {
    const { host, now } = this;
    const { line } = host;
    const { tenant, cost, ticket } = call;
    const permits = line.limit.concurrent ? cost : 0;
    line.serve(tenant, cost - permits, now);
    // Counted at once, so that the rest of this round goes to others.
    if (permits > 0) line.hold(tenant, permits);
    host.pace.take(line.limit, cost, now);
    host.lastRefusal.forget();
    this.free -= cost;
    this.storeCall.add(host.stepsOf(call), (verdicts) => {
      const own = verdicts?.[ticket.index];
      const passed = verdicts?.every((v, i) => !refuses(ticket.steps[i]!, v)) && !call.cancelled;
      if (permits > 0) line.hold(tenant, -permits);
      if (passed && permits > 0) host.permits.add(tenant, permits, own!.at, now);
      if (!passed) line.adjust(tenant, permits - cost);
      // Its tokens are free for the next.
      if (!passed && own?.fits) this.sleepMs = 0;
      if (own?.fits || !call.waits || call.cancelled || call.shortByMs !== undefined) {
        host.answer(call, verdicts);
      } else {
        // A caller that does not know of the line has taken them.
        host.putBack(call);
        this.sleepMs = Math.min(this.sleepMs, SHORT_SLEEP_MS, own?.waitMs ?? SHORT_SLEEP_MS);
      }
    });
  }

  /** `kept` is what it would have had to leave for others. */
  private refuse(call: Call, kept: number, paceMs: number): void {
    const { host, now } = this;
    const { line } = host;
    const { concurrent } = line.limit;
    const { tenant, need, ticket } = call;
    const leadMs = concurrent ? 0 : line.lead(tenant, now) / tokensIn(line.limit, 1);
    const leastMs = Math.max(1, leadMs, paceMs, call.shortByMs ?? 0);
    this.storeCall.add(call.peeks(kept), (verdicts) => {
      // A peek does not note a mark as told, so each refusal would tell of it again.
      for (const v of verdicts ?? []) v.crossed = 0;
      const own = verdicts?.[ticket.index];
      if (own) {
        const unavailable = Math.min(own.remaining, Math.ceil(kept));
        own.waitMs = Math.max(leastMs, own.fits ? 0 : own.waitMs);
        own.fits = false;
        own.remaining -= unavailable;
        own.excess -= unavailable;
        // One that would take only a short delay in a leaky bucket is a waiter's first try.
        const retries = !call.waits && need === call.cost;
        const onlyHere = verdicts.every((v, i) => v === own || !refuses(ticket.steps[i]!, v));
        if (retries && onlyHere) line.refuse(tenant, need, now + (concurrent ? 0 : own.waitMs), now);
        if (retries && !concurrent) host.lastRefusal.note(need, now + own.waitMs);
      }
      host.answer(call, verdicts);
    });
  }

  private peek(cost: number, onVerdict: (v: Verdict) => void): void {
    const { line, key } = this.host;
    this.storeCall.add([step(line.limit, key, PEEK, cost)], (verdicts) => verdicts && onVerdict(verdicts[0]!));
  }
}
