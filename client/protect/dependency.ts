import { MAX_WAIT_MS } from '../../core/input.js';
import type { OnFailure } from '../../core/limits/limit.js';
import type { ProtectionSpec } from '../../core/rules/rules.js';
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

/** What this process keeps for one breaker's name. It outlasts changes to the rules. */
export class Dependency {
  spec: ProtectionSpec = {};
  /** 0 for none. */
  timeoutMs = 0;
  /** Set while no rules name it, before the first contact. */
  standIn: OnFailure | undefined;
  /** It has no stage but its breaker, and that times no call, so `shortcut` may serve it. */
  breakerOnly = false;
  bulkhead: Bulkhead | undefined;
  readonly retries: Retries;
  readonly lastGood: LastGood;
  readonly roundRobin: RoundRobin;
  private latest: LocalBreaker | undefined = undefined;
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

  change(spec: ProtectionSpec, standIn: OnFailure | undefined): void {
    this.spec = spec;
    this.standIn = standIn;
    this.timeoutMs = spec.timeout ? Math.min(MAX_WAIT_MS, Math.ceil(parseDuration(spec.timeout))) : 0;
    // A bulkhead that the rules drop is kept with no cap, so it still counts its calls if they bring it back.
    if (this.bulkhead) this.bulkhead.change(spec);
    else if (spec.bulkhead || spec.adaptive) this.bulkhead = new Bulkhead(spec, this.clock);
    const { limit, concurrency, timeout, retry, slowCall } = spec;
    this.breakerOnly = !(standIn || this.bulkhead || limit || concurrency || timeout || retry || slowCall);
    this.retries.change(spec.retry);
    this.lastGood.change(spec.lastGood);
  }
}
