import { HeldPermits } from '../../core/fairness/held-permits.js';
import { Line, type Tenant } from '../../core/fairness/line.js';
import { Outlook } from '../../core/fairness/outlook.js';
import { ResumePace } from '../../core/fairness/resume.js';
import { CONTENDED_MS } from '../../core/fairness/ticket.js';
import { freeTokens, leastWaitMs, peekCostFor } from '../../core/fairness/waits.js';
import { tokensIn } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { PEEK, refundsOf, refuses, type Step, type Store, step, type Verdict } from '../../core/limits/step.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { type Call, Round } from './round.js';

/** Of each kind of call, in one round. More would hold Redis for too long. */
const MAX_CALLS = 256;
/** A refund or a release wakes the line. In case that news is lost, it looks again after this, or a part of a long wait. */
const LOOK_AGAIN_MS = 1000;
const LOOK_AGAIN_PART = 1 / 16;
/** Tokens that are kept for others may be let go at any time, and a store that failed may be back. */
const SHORT_NAP_MS = 25;

export interface SchedulerHost {
  readonly store: Store;
  readonly clock: Clock;
  pauseLeftMs(rule: string, key: string): number;
  /** The same steps, under the rules as they are now. */
  current(steps: readonly Step[]): readonly Step[];
  hasRoomFor(waiter: Tenant): boolean;
  /** A call has been refused or must wait, after a time when none was. */
  contended(scheduler: KeyScheduler): void;
  /** The count of waiters has changed by this much. */
  counted(waiters: number): void;
}

/**
 * Decides the calls on one contended key, in rounds. A round asks the store how many tokens are free, lets the line pick
 * the calls that they are for, and has the store charge those. So only the order is decided here: the store admits.
 */
export class KeyScheduler {
  readonly line: Line<Call>;
  readonly permits: HeldPermits;
  /** When a call last came, and when one was last refused or left waiting. */
  usedAt: number;
  contendedAt = Number.NEGATIVE_INFINITY;
  private readonly outlook = new Outlook();
  private readonly pace = new ResumePace();
  /** Those to answer in the next round: calls that do not wait, and waiters whose time is up. */
  private readonly due: Call[] = [];
  /** Waiters that have not yet been judged for whether their turn can come in time. */
  private readonly newcomers: Call[] = [];
  private running = false;
  private again = false;
  private napMs = 0;
  private timer: Timer | undefined;
  private servedAt: number;

  constructor(
    limit: Limit,
    readonly key: string,
    private readonly host: SchedulerHost,
  ) {
    this.line = new Line(limit);
    this.permits = new HeldPermits(this.line);
    this.usedAt = this.servedAt = host.clock.now();
  }

  get isContended(): boolean {
    return this.host.clock.now() - this.contendedAt < CONTENDED_MS;
  }

  get idle(): boolean {
    return !this.running && this.line.waiters === 0;
  }

  submit(call: Call): void {
    const { clock } = this.host;
    this.usedAt = clock.now();
    if (this.line.waiters === 0) this.servedAt = this.usedAt;
    if (call.waits) this.meet(call, this.usedAt);
    if (call.waits && this.line.mayWait(call.tenant) && this.host.hasRoomFor(call.tenant)) {
      this.enqueue(call, false);
      this.newcomers.push(call);
      call.timer = clock.after(call.ticket.waitMs, () => this.giveUp(call, 0)).keepAlive(false);
    } else {
      if (call.waits) call.shortByMs = 0;
      this.due.push(call);
    }
    this.wake();
  }

  /** If the store is charging it at this moment, that is undone. */
  cancel(call: Call): void {
    call.cancelled = true;
    call.timer?.cancel();
    if (!call.queued) return;
    const wasNext = this.line.next() === call;
    this.dequeue(call);
    if (wasNext) this.wake();
  }

  /** Declines every waiter. */
  dissolve(): void {
    for (let call = this.line.next(); call; call = this.line.next()) {
      this.dequeue(call);
      this.answer(call, undefined);
    }
  }

  /** Something has changed, so a round is to run. The calls of one turn of the event loop share it. */
  wake(): void {
    this.again = true;
    if (this.running) return;
    this.running = true;
    this.timer?.cancel();
    this.host.clock.afterTick(() => void this.run());
  }

  /** The free tokens that a call must find, for what it leaves to others. */
  threshold(tenant: Tenant, need: number, waits: boolean, now: number): number {
    return this.line.threshold(tenant, need, waits, now) + this.outlook.reserveFor(this.line.expectedBefore(tenant));
  }

  private async run(): Promise<void> {
    while (this.again && (this.line.waiters > 0 || this.due.length > 0)) {
      this.again = false;
      await this.round();
    }
    this.running = false;
    this.newcomers.length = 0;
    if (this.line.waiters === 0) return;
    const napMs = Math.min(this.napMs, Math.max(LOOK_AGAIN_MS, this.napMs * LOOK_AGAIN_PART));
    this.timer = this.host.clock.after(napMs, () => this.wake()).keepAlive(false);
  }

  private async round(): Promise<void> {
    const { line, host } = this;
    const level = await this.look().catch(() => undefined);
    this.napMs = SHORT_NAP_MS;
    if (level === undefined) {
      for (const call of this.due.splice(0)) call.answer(undefined);
      return;
    }
    const now = host.clock.now();
    const round = new Round();
    let free = freeTokens(line.limit, level);
    line.review(now);
    this.permits.expire(now);
    this.pace.follow(host.pauseLeftMs(line.limit.rule, this.key), line.waiters, now);
    for (let call = line.next(); call && round.size < MAX_CALLS; call = line.next()) {
      if (this.pace.waitMs(now) > 0 || this.threshold(call.tenant, call.need, true, now) > free) break;
      this.dequeue(call);
      free -= this.admit(call, round, now);
    }
    this.again ||= round.size === MAX_CALLS || this.due.length > MAX_CALLS || this.newcomers.length > MAX_CALLS;
    for (const call of this.due.splice(0, MAX_CALLS)) {
      if (call.cancelled) continue;
      if (!call.waits) this.meet(call, now);
      const threshold = this.threshold(call.tenant, call.need, false, now);
      if (threshold <= free && this.pace.waitMs(now) === 0) free -= this.admit(call, round, now);
      else this.refuse(call, threshold, round, now);
    }
    for (const call of this.newcomers.splice(0, MAX_CALLS)) if (call.queued) this.judgeWait(call, free, round, now);
    this.planNap(free, round, now);
    await round.run(host.store);
  }

  /** Asks the store for the key's level, and for its outlook if tokens may have to be kept. */
  private async look(): Promise<Verdict> {
    const { store, clock } = this.host;
    const { limit } = this.line;
    const level = (await store.apply([step(limit, this.key, PEEK, 0)]))[0]!;
    if (limit.traits.bucket || limit.concurrent || !level.fits || !this.line.expectsCalls) return level;
    const peeks = this.outlook.questions(limit, this.key, level.remaining, clock.now());
    if (peeks) this.outlook.learn(limit, level, peeks, await store.apply(peeks), clock.now());
    return level;
  }

  private meet(call: Call, now: number): void {
    call.tenant = this.line.tenantOf(call.tenantName, call.step.flow?.priority, now);
    this.line.ask(call.tenant, call.cost, call.waits, now);
  }

  /** Gives the tokens that it takes. */
  private admit(call: Call, round: Round, now: number): number {
    const { line } = this;
    const { tenant, cost, ticket } = call;
    const permits = line.limit.concurrent ? cost : 0;
    line.serve(tenant, cost, now);
    // Counted at once, so that the rest of this round goes to others.
    if (permits > 0) line.hold(tenant, permits);
    this.pace.take(line.limit, cost, now);
    this.servedAt = now;
    round.add(this.host.current(ticket.steps), (verdicts) => {
      const own = verdicts?.[ticket.index];
      const passed = verdicts?.every((v, i) => !refuses(ticket.steps[i]!, v)) && !call.cancelled;
      if (permits > 0) line.hold(tenant, -permits);
      if (passed && permits > 0) this.permits.add(tenant, permits, own!.at, now);
      if (!passed) line.adjust(tenant, -cost);
      // Its tokens are free for the next.
      if (!passed && own?.fits) this.again = true;
      if (call.cancelled) {
        this.host.store.apply(refundsOf(ticket.steps, verdicts ?? [])).catch(() => {});
      } else if (!own?.fits && call.waits && call.shortByMs === undefined) {
        // A caller that does not know of the line has taken them.
        this.enqueue(call, true);
        this.napMs = Math.min(own?.waitMs ?? SHORT_NAP_MS, SHORT_NAP_MS);
      } else {
        this.answer(call, verdicts);
      }
    });
    return cost;
  }

  private refuse(call: Call, threshold: number, round: Round, now: number): void {
    const { line } = this;
    const { tenant, need, ticket } = call;
    const leadMs = line.limit.concurrent ? 0 : line.lead(tenant, now) / tokensIn(line.limit, 1);
    const leastMs = Math.max(1, leadMs, this.pace.waitMs(now), call.shortByMs ?? 0);
    this.noteContention(now);
    round.add(call.peeks(threshold - need), (verdicts) => {
      const own = verdicts?.[ticket.index];
      if (own) {
        const kept = Math.min(own.remaining, Math.ceil(threshold - need));
        own.waitMs = Math.max(leastMs, own.fits ? 0 : own.waitMs);
        own.fits = false;
        own.remaining -= kept;
        own.excess -= kept;
        const comesBack = !call.waits && verdicts.every((v, i) => v === own || !refuses(ticket.steps[i]!, v));
        if (comesBack) line.refuse(tenant, need, now + (line.limit.concurrent ? 0 : own.waitMs), now);
      }
      this.answer(call, verdicts);
    });
  }

  /** Refuses a new waiter whose turn cannot come in time. */
  private judgeWait(call: Call, free: number, round: Round, now: number): void {
    const { limit } = this.line;
    if (limit.concurrent) return;
    const ahead = this.line.tokensAhead(call);
    const tokens = ahead + call.need;
    const resumeMs = this.pace.waitMs(now) + this.pace.timeFor(limit, ahead);
    const leftMs = call.until - now;
    if (call.ticket.withinBurst && ahead + call.cost > free) {
      this.giveUp(call, (ahead + call.cost - free) / tokensIn(limit, 1));
    } else if (resumeMs > leftMs) {
      this.giveUp(call, resumeMs);
    } else if (leftMs < (Math.ceil(tokens / limit.limit) + 1) * limit.perMs) {
      const { left } = call.tenant;
      round.add([step(limit, this.key, PEEK, peekCostFor(limit, tokens))], (verdicts) => {
        const waitMs = verdicts ? leastWaitMs(limit, tokens, verdicts[0]!) : 0;
        if (waitMs <= leftMs || !call.queued) return;
        // Those ahead of it may just have been refused too.
        const soonerMs = waitMs - (call.tenant.left - left) / tokensIn(limit, 1);
        if (soonerMs > leftMs) this.giveUp(call, soonerMs);
        else this.again = this.newcomers.push(call) > 0;
      });
    }
  }

  /** Finds out when the next waiter's tokens will be free. */
  private planNap(free: number, round: Round, now: number): void {
    const { limit } = this.line;
    const call = this.line.next();
    if (call === undefined) return;
    this.noteContention(now);
    const threshold = this.threshold(call.tenant, call.need, true, now);
    const longestMs = threshold > call.need ? Math.max(SHORT_NAP_MS, limit.perMs / 64) : Number.POSITIVE_INFINITY;
    if (this.pace.waitMs(now) > 0) {
      this.napMs = this.pace.waitMs(now);
    } else if (limit.concurrent) {
      this.napMs = Math.min(LOOK_AGAIN_MS, Math.max(SHORT_NAP_MS, (now - this.servedAt) / 2));
    } else if (limit.traits.paces) {
      this.napMs = Math.min(longestMs, (threshold - free) / tokensIn(limit, 1));
    } else {
      round.add([step(limit, this.key, PEEK, Math.min(limit.capacity, Math.ceil(threshold)))], (verdicts) => {
        // A waiter that was put back comes first now.
        if (verdicts === undefined || this.line.next() !== call) return;
        const { fits, waitMs } = verdicts[0]!;
        this.napMs = fits && threshold > limit.capacity ? SHORT_NAP_MS : Math.min(longestMs, fits ? 0 : waitMs);
        // It must not hold the others up for tokens that come too late for it, or never.
        if (threshold === call.need && !fits && now + waitMs > call.until) this.giveUp(call, waitMs);
      });
    }
  }

  private giveUp(call: Call, shortByMs: number): void {
    call.shortByMs = shortByMs;
    if (!call.queued) return;
    this.dequeue(call);
    this.due.push(call);
    this.wake();
  }

  private answer(call: Call, verdicts: Verdict[] | undefined): void {
    call.timer?.cancel();
    if (call.cancelled) return;
    if (verdicts) verdicts[call.ticket.index]!.contended = this.isContended && this.line.isShared;
    call.answer(verdicts);
  }

  private noteContention(now: number): void {
    if (now - this.contendedAt > CONTENDED_MS / 2) this.host.contended(this);
    this.contendedAt = now;
  }

  private enqueue(call: Call, atFront: boolean): void {
    call.queued = true;
    this.line.enqueue(call, atFront);
    this.host.counted(1);
  }

  private dequeue(call: Call): void {
    call.queued = false;
    this.line.remove(call, this.host.clock.now());
    this.host.counted(-1);
  }
}
