import { parseDuration } from '../../core/duration.js';
import { MAX_WAIT_MS } from '../../core/input.js';
import type { OnFailure } from '../../core/limit.js';
import type { ProtectionSpec } from '../../core/rules.js';
import { Bulkhead } from './bulkhead.js';
import { RoundRobin } from './instances.js';
import { LastGood } from './last-good.js';
import { Retries } from './retry.js';

/** What this process keeps for one breaker's name. It outlasts changes to the rules. */
export class Dependency {
  spec: ProtectionSpec = {};
  /** 0 for none. */
  timeoutMs = 0;
  /** Set while no rules name it, before the first contact. */
  standIn: OnFailure | undefined;
  bulkhead: Bulkhead | undefined;
  readonly retries = new Retries();
  readonly lastGood = new LastGood();
  readonly roundRobin = new RoundRobin();

  constructor(readonly name: string) {}

  change(spec: ProtectionSpec, standIn: OnFailure | undefined): void {
    this.spec = spec;
    this.standIn = standIn;
    this.timeoutMs = spec.timeout ? Math.min(MAX_WAIT_MS, Math.ceil(parseDuration(spec.timeout))) : 0;
    // One that the rules drop lets its queue through, and still knows its calls if they bring it back.
    if (this.bulkhead) this.bulkhead.change(spec);
    else if (spec.bulkhead || spec.adaptive) this.bulkhead = new Bulkhead(spec);
    this.retries.change(spec.retry);
    this.lastGood.change(spec.lastGood);
  }
}
