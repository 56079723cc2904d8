import { PriorityOrder } from '../../core/adaptive/priority-order.js';
import { isMapping, MAX_WAIT_MS } from '../../core/input.js';
import type { OnFailure } from '../../core/limits/limit.js';
import type { ProtectionSpec, RulesDocument } from '../../core/rules/rules.js';
import { parseDuration } from '../../core/text/duration.js';
import type { Clock } from '../../runtime/clock.js';
import type { Breakers } from '../breakers/breakers.js';
import type { LocalBreaker, Pass } from '../breakers/local-breaker.js';
import { Bulkhead } from './bulkhead.js';
import { RoundRobin } from './instances.js';
import { LastGood } from './last-good.js';
import { Retries } from './retry.js';

function counting(pass: Pass): <T>(result: T) => T {
  return (result) => {
    pass.end('success', false);
    return result;
  };
}

function millisecondsOf(duration: string | undefined): number | undefined {
  return duration ? Math.min(MAX_WAIT_MS, Math.ceil(parseDuration(duration))) : undefined;
}

/** The bulkhead's own, or else those of a rule that the breaker names. */
function orderOf({ bulkhead, limit, concurrency }: ProtectionSpec, limits: RulesDocument['limits']): PriorityOrder {
  const shares = [limit, concurrency].map((rule) => rule && limits?.[rule]?.priorities).find(isMapping);
  return new PriorityOrder(bulkhead?.priorities ?? Object.keys(shares ?? {}));
}

/** What this process keeps for one breaker's name. It outlasts changes to the rules. */
export class Dependency {
  spec: ProtectionSpec = {};
  /** 0 for none. */
  timeoutMs = 0;
  maxWaitMs: number | undefined = undefined;
  maxPauseMs: number | undefined = undefined;
  order: PriorityOrder = new PriorityOrder();
  /** Set while no rules name it, before the first contact. */
  standIn: OnFailure | undefined;
  /** It has no stage but its breaker, and that times no call, so `shortcut` may serve it. */
  breakerOnly = false;
  bulkhead: Bulkhead | undefined;
  readonly retries: Retries;
  readonly lastGood: LastGood;
  readonly roundRobin: RoundRobin;
  private latest: LocalBreaker | undefined = undefined;
  private warned = false;
  private pass: Pass | undefined = undefined;
  private success: (<T>(result: T) => T) | undefined = undefined;

  constructor(
    readonly name: string,
    private readonly clock: Clock,
  ) {
    this.retries = new Retries(clock);
    this.lastGood = new LastGood(clock);
    this.roundRobin = new RoundRobin(clock);
  }

  /** Most calls have the key of the one before, and a look-up would be much of their cost. */
  breaker(breakers: Breakers, key: string): LocalBreaker {
    if (this.latest === undefined || this.latest.key !== key || this.latest.forgotten)
      this.latest = breakers.get(this.name, key);
    return this.latest;
  }

  /** Counts a success and hands its result on. A closed breaker gives every call the same pass, so they share this. */
  successOf(pass: Pass): <T>(result: T) => T {
    if (pass !== this.pass) {
      this.pass = pass;
      this.success = counting(pass);
    }
    return this.success!;
  }

  /** The call has an outcome of its own to give, so it cannot carry this fault. Told once, since 429s come in floods. */
  warnOfPause(error: unknown): void {
    if (!this.warned) process.emitWarning(`a Retry-After of ${this.name} paused no limit: ${error}`, 'WeirWarning');
    this.warned = true;
  }

  change(spec: ProtectionSpec, standIn: OnFailure | undefined, limits?: RulesDocument['limits']): void {
    this.spec = spec;
    this.standIn = standIn;
    this.timeoutMs = millisecondsOf(spec.timeout) ?? 0;
    this.maxWaitMs = millisecondsOf(spec.maxWait);
    this.maxPauseMs = millisecondsOf(spec.maxPause);
    this.order = orderOf(spec, limits);
    // A bulkhead that the rules drop is kept with no cap, so it still counts its calls if they bring it back.
    if (this.bulkhead) this.bulkhead.change(spec, this.order);
    else if (spec.bulkhead || spec.adaptive) this.bulkhead = new Bulkhead(spec, this.clock, this.order);
    const { limit, concurrency, timeout, retry, slowCall } = spec;
    this.breakerOnly = !(standIn || this.bulkhead || limit || concurrency || timeout || retry || slowCall);
    this.retries.change(spec.retry);
    this.lastGood.change(spec.lastGood);
  }
}
