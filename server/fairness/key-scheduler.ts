import { HeldPermits } from '../../core/fairness/held-permits.js';
import { LastRefusal } from '../../core/fairness/last-refusal.js';
import { Line, type Tenant } from '../../core/fairness/line.js';
import { RefillForecast } from '../../core/fairness/refill-forecast.js';
import { ResumePace } from '../../core/fairness/resume.js';
import { CONTENDED_MS } from '../../core/fairness/ticket.js';
import { freeTokens, harmlessDelayMs } from '../../core/fairness/waits.js';
import type { Limit } from '../../core/limits/limit.js';
import { PEEK, refundsOf, type Step, type Store, step, type Verdict } from '../../core/limits/step.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import type { Call } from './call.js';
import { MAX_CALLS, Round, type RoundHost, SHORT_SLEEP_MS } from './round.js';

/** A refund wakes the line. In case that news is lost, it looks again after this, or after a part of a long wait. */
const LOOK_AGAIN_MS = 1000;
const LOOK_AGAIN_PART = 1 / 16;

/** With this many waiters, rounds are spaced out. Many small ones would cost a message for nearly every call. */
const LONG_QUEUE = 64;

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
 * Holds the calls on one contended key, and runs a round of decisions whenever calls come or tokens are due.
 * Only the order is decided here: the store admits.
 */
export class KeyScheduler implements RoundHost {
  readonly line: Line<Call>;
  readonly permits: HeldPermits;
  readonly pace: ResumePace = new ResumePace();
  readonly lastRefusal: LastRefusal = new LastRefusal();
  /** When a call last came, and when one was last refused or left waiting. */
  usedAt: number;
  contendedAt = Number.NEGATIVE_INFINITY;
  private readonly forecast = new RefillForecast();
  private hasForecast = false;
  /** Those to answer in the next round: calls that do not wait, and waiters whose time is up. */
  private readonly due: Call[] = [];
  /** Waiters that have not yet been judged for whether their turn can come in time. */
  private readonly newcomers: Call[] = [];
  private running = false;
  private again = false;
  private timer: Timer | undefined;
  /** When the last round began, and when the timer is due. */
  private roundAt = Number.NEGATIVE_INFINITY;
  private timerAt = Number.POSITIVE_INFINITY;

  constructor(
    limit: Limit,
    readonly key: string,
    private readonly host: SchedulerHost,
  ) {
    this.line = new Line(limit);
    this.permits = new HeldPermits(this.line);
    this.usedAt = host.clock.now();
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
    if (call.waits) this.register(call, this.usedAt);
    if (call.waits && this.line.mayWait(call.tenant) && this.host.hasRoomFor(call.tenant)) {
      this.enqueue(call, false);
      this.newcomers.push(call);
      call.timer = clock.after(Math.ceil(call.until - this.usedAt), () => this.giveUp(call, 0)).keepAlive(false);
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

  /** Something has changed, so a round is to run. The calls that come together share it. */
  wake(): void {
    this.again = true;
    if (this.running) return;
    if (this.spacingMs > 0) {
      this.sleepFor(this.spacingMs);
      return;
    }
    this.running = true;
    this.timer?.cancel();
    this.timerAt = Number.POSITIVE_INFINITY;
    this.host.clock.afterTick(() => void this.run());
  }

  /** The free tokens that a call must find: its own need, and what it must leave for others. */
  threshold(tenant: Tenant, need: number, waits: boolean, now: number): number {
    const reserve = this.hasForecast ? this.forecast.reserveFor(this.line.expectedBefore(tenant)) : 0;
    return this.line.threshold(tenant, need, waits, now) + reserve;
  }

  stepsOf(call: Call): readonly Step[] {
    return this.host.current(call.ticket.steps);
  }

  dequeue(call: Call): void {
    call.queued = false;
    this.line.remove(call, this.host.clock.now());
    this.host.counted(-1);
  }

  putBack(call: Call): void {
    this.enqueue(call, true);
  }

  reconsider(call: Call): void {
    this.newcomers.push(call);
    this.wake();
  }

  giveUp(call: Call, shortByMs: number): void {
    call.shortByMs = shortByMs;
    if (!call.queued) return;
    this.dequeue(call);
    this.due.push(call);
    this.wake();
  }

  answer(call: Call, verdicts: Verdict[] | undefined): void {
    call.timer?.cancel();
    if (verdicts) verdicts[call.ticket.index]!.contended = this.isContended && this.line.isShared;
    if (!call.cancelled) call.answer(verdicts);
    else this.host.store.apply(refundsOf(call.ticket.steps, verdicts ?? [])).catch(() => {});
  }

  /** How long the next round is still to be put off. A call that is due an answer never waits for that. */
  private get spacingMs(): number {
    if (this.line.waiters < LONG_QUEUE || this.due.length > 0) return 0;
    return Math.floor(this.roundAt + harmlessDelayMs(this.line.limit) - this.host.clock.now());
  }

  private async run(): Promise<void> {
    let sleepMs = 0;
    while (this.line.waiters > 0 || this.due.length > 0) {
      this.again = false;
      this.roundAt = this.host.clock.now();
      sleepMs = await this.runRound();
      if (sleepMs <= 0) continue;
      sleepMs = Math.max(this.again ? 0 : sleepMs, this.spacingMs);
      if (sleepMs > 0) break;
    }
    this.running = false;
    if (this.line.waiters === 0) this.newcomers.length = 0;
    else
      this.sleepFor(
        Math.min(
          sleepMs,
          this.line.limit.concurrent ? LOOK_AGAIN_MS : Math.max(LOOK_AGAIN_MS, sleepMs * LOOK_AGAIN_PART),
        ),
      );
  }

  /** Sets the timer for the next round, unless it is already set for sooner. */
  private sleepFor(ms: number): void {
    const { clock } = this.host;
    if (clock.now() + ms >= this.timerAt) return;
    this.timer?.cancel();
    this.timerAt = clock.now() + ms;
    const onTimer = (): void => {
      this.timerAt = Number.POSITIVE_INFINITY;
      this.roundAt = Number.NEGATIVE_INFINITY;
      this.wake();
    };
    this.timer = clock.after(ms, onTimer).keepAlive(false);
  }

  /** Gives the time until the next round is due. */
  private async runRound(): Promise<number> {
    const { line, host } = this;
    const level = await this.readLevel().catch(() => undefined);
    if (level === undefined) {
      for (const call of this.due.splice(0)) this.answer(call, undefined);
      return SHORT_SLEEP_MS;
    }
    const now = host.clock.now();
    this.permits.expire(now);
    this.pace.follow(host.pauseLeftMs(line.limit.rule, this.key), line.waiters, now);
    const round = new Round(this, freeTokens(line.limit, level), now);
    round.serveWaiters();
    for (const call of this.due.splice(0, MAX_CALLS)) {
      if (call.cancelled) continue;
      if (!call.waits) this.register(call, now);
      if (!round.decide(call)) this.noteContention(now);
    }
    for (const call of this.newcomers.splice(0, MAX_CALLS)) if (call.queued) round.judgeWait(call);
    this.again ||= this.due.length + this.newcomers.length > 0;
    const next = line.next();
    if (next) {
      this.noteContention(now);
      round.planSleep(next);
    }
    await round.storeCall.run(host.store);
    return round.sleepMs;
  }

  /** Asks the store for the key's level, and for its forecast if tokens may have to be kept. */
  private async readLevel(): Promise<Verdict> {
    const { store, clock } = this.host;
    const { limit } = this.line;
    const level = (await store.apply([step(limit, this.key, PEEK, 0)]))[0]!;
    this.line.review(clock.now());
    this.hasForecast = !limit.traits.bucket && !limit.concurrent && level.fits && this.line.expectsCalls;
    const peeks = this.hasForecast
      ? this.forecast.peeksToMake(limit, this.key, level.remaining, clock.now())
      : undefined;
    if (peeks) this.forecast.learn(limit, level, peeks, await store.apply(peeks), clock.now());
    return level;
  }

  private register(call: Call, now: number): void {
    call.tenant = this.line.tenantOf(call.tenantName, call.step.flow?.priority, now);
    this.line.ask(call.tenant, call.cost, call.ticket.waitMs, now);
  }

  private noteContention(now: number): void {
    if (now - this.contendedAt > CONTENDED_MS / 2) this.host.contended(this);
    this.contendedAt = now;
  }

  private enqueue(call: Call, atFront: boolean): void {
    call.queued = true;
    this.line.enqueue(call, atFront, this.host.clock.now());
    this.host.counted(1);
  }
}
