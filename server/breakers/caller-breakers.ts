import { admit, type Block, blocked, SOON_MS } from '../../core/breakers/admission.js';
import { Breaker, type Outcome } from '../../core/breakers/breaker.js';
import { FORGET_MS } from '../../core/breakers/outcome-window.js';
import { rampShare } from '../../core/breakers/state.js';
import type { Outcomes } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Account } from './accounts.js';
import { formatProbePermit, parseProbePermit } from './probe-permit.js';

const MAX_CALLERS = 50_000;
/** The prefix of the name of a probe that counts for its caller alone. */
const OWN_PROBE = 'own_';

/** Permission to call. `probe` is the probe's permit, and empty for an ordinary call. */
export interface Pass {
  readonly allowed: true;
  readonly probe: string;
}

export const PASS: Pass = { allowed: true, probe: '' };

interface CallerBreaker {
  readonly breaker: Breaker;
  /** The fleet's state and last reset when this began. A change of either starts every caller afresh. */
  readonly epoch: string;
  /** It asks before it calls. An SDK client does not, since it runs its own breaker. */
  asks: boolean;
  seenAt: number;
}

const nameOf = ({ id }: Account, client: string): string => JSON.stringify([id.name, id.key, client]);
const epochOf = ({ breaker, resetAt }: Account): string => `${breaker.state.since}/${resetAt}`;

export function isOwnProbe(permit: string): boolean {
  return permit.includes(`:${OWN_PROBE}`);
}

/** For each named caller that has failed lately, the breaker that an SDK client would run on its own calls. */
export class CallerBreakers {
  /** The least recently heard of comes first. */
  private readonly callers = new Map<string, CallerBreaker>();

  constructor(private readonly clock: Clock) {}

  /** Call before the fleet's window has these outcomes, which gives a new breaker the caller's earlier successes. */
  record(account: Account, client: string, outcomes: Outcomes, now: number): void {
    if (client === '' || account.breaker.state.name !== 'closed') return;
    const failed = outcomes.failures + outcomes.slow > 0;
    const caller = this.find(account, client, now) ?? (failed ? this.add(account, client, now) : undefined);
    caller?.breaker.record(client, outcomes, now);
    caller?.breaker.review(now);
  }

  /** Whether this node refuses the caller, on its own calls. */
  isOpen(account: Account, client: string, now: number): boolean {
    const caller = this.find(account, client, now);
    return caller?.asks === true && caller.breaker.state.name !== 'closed';
  }

  enter(account: Account, client: string, now: number): Pass | Block {
    const caller = this.find(account, client, now);
    if (caller === undefined) return PASS;
    caller.asks = true;
    const { breaker } = caller;
    if (breaker.state.name !== 'closed') breaker.review(now);
    const answer = admit(breaker.state, breaker.rule, now, this.clock.random());
    if (answer !== 'probe') return answer === 'pass' ? PASS : answer;
    const probe = OWN_PROBE + this.clock.uniqueId().slice(0, 8);
    if (!breaker.startProbe(probe, client, now)) return blocked(SOON_MS);
    return { allowed: true, probe: formatProbePermit({ period: breaker.state.since, chargedAt: 0, probe }) };
  }

  endProbe(account: Account, client: string, permit: string, outcome: Outcome, now: number): void {
    const { probe, period } = parseProbePermit(permit);
    this.find(account, client, now)?.breaker.endProbe(probe, period, client, outcome, now);
  }

  /** Forgets the callers that no longer fail, or have long been silent. */
  sweep(now: number): void {
    for (const [name, { breaker, seenAt }] of this.callers) {
      const { state, rule, window } = breaker;
      window.trim(now);
      const passesAll = state.name === 'closed' && rampShare(state, rule, now) === 1;
      const keepMs = FORGET_MS + Math.max(rule.maxOpenMs, Number.isFinite(rule.windowMs) ? rule.windowMs : 0);
      if ((passesAll && window.counts.failures + window.counts.slow === 0) || now - seenAt > keepMs) {
        this.callers.delete(name);
      }
    }
  }

  private find(account: Account, client: string, now: number): CallerBreaker | undefined {
    if (this.callers.size === 0) return undefined;
    const name = nameOf(account, client);
    const caller = this.callers.get(name);
    this.callers.delete(name);
    if (caller === undefined || caller.epoch !== epochOf(account)) return undefined;
    caller.breaker.rule = account.breaker.rule;
    caller.seenAt = now;
    this.callers.set(name, caller);
    return caller;
  }

  private add(account: Account, client: string, now: number): CallerBreaker {
    if (this.callers.size >= MAX_CALLERS) this.makeRoom();
    const { rule, window } = account.breaker;
    const caller = { breaker: new Breaker(rule), epoch: epochOf(account), asks: false, seenAt: now };
    const successes = window.successesOf(client, now);
    caller.breaker.record(client, { successes, failures: 0, slow: 0, successAgeMs: 0.001 }, now);
    this.callers.set(nameOf(account, client), caller);
    return caller;
  }

  private makeRoom(): void {
    for (const name of [...this.callers.keys()].slice(0, MAX_CALLERS / 10)) this.callers.delete(name);
  }
}
