import { type Outcomes, OutcomeWindow } from './outcome-window.js';
import type { BreakerRule } from './rule.js';
import { CLOSED, datedAfter, type HalfOpen, openUntil, rampShare, type State } from './state.js';

/** A call is `ignored` if its caller cancelled it, or said that its error does not count. */
export type Outcome = 'success' | 'failure' | 'ignored';

/** A client whose probe failed leaves the next probe to other clients, if any called within this time or the open time. */
const YIELD_PROBE_MS = 2000;
const MAX_SUSPECTS = 16;
/** Ended probes are remembered so that none counts twice: the 1,000 that a rule allows, and as many ignored ones. */
const ENDED_KEPT = 2000;

/** The probes of one half-open period. */
interface Period {
  readonly inFlight: Map<string, { readonly client: string; readonly expiresAt: number }>;
  readonly ended: Set<string>;
  /** The clients whose probes expired, oldest first. */
  silent: readonly string[];
}

const sameTime = (now: number): number => now;

function withSuspect(suspects: readonly string[], client: string): string[] {
  return [...suspects.filter((suspect) => suspect !== client), client].slice(-MAX_SUSPECTS);
}

/**
 * The state machine. An owner runs it on the outcomes of the whole fleet, and each client on its own.
 * A transition shows as a new `state` object.
 */
export class Breaker {
  state: State = CLOSED;
  readonly window: OutcomeWindow;
  private period: Period | undefined;

  /** Windows and probes use the caller's `now`. States are shared, so `dateOf` turns that into the cluster's time for them. */
  constructor(
    rule: BreakerRule,
    private readonly dateOf: (now: number) => number = sameTime,
  ) {
    this.window = new OutcomeWindow(rule);
  }

  get rule(): BreakerRule {
    return this.window.rule;
  }

  set rule(rule: BreakerRule) {
    this.window.rule = rule;
  }

  /** Takes over a state that was decided elsewhere. */
  adopt(state: State): void {
    // A closed state's record is dropped after a while, which is no transition.
    if (state.since !== this.state.since && !(state === CLOSED && this.state.name === 'closed')) {
      this.window.clear();
      this.period = undefined;
    }
    this.state = state;
  }

  /** Calls that ended after the breaker opened say nothing new. Those of a forced-closed one are only shown. Call `review` next. */
  record(client: string, outcomes: Outcomes, now: number): void {
    if (this.state.name === 'closed' || this.state.name === 'forced-closed') this.window.add(client, outcomes, now);
  }

  /** Makes the transition that is due, if any. For `unheardClients`, see `OutcomeWindow.cause`. */
  review(now: number, unheardClients: boolean = false): void {
    const { state, rule } = this;
    const date = this.dateOf(now);
    if (state.name === 'closed') {
      const cause = this.window.cause(now, unheardClients);
      // A breaker that opens again while traffic ramps up has not recovered.
      const trips = rampShare(state, rule, date) < 1 ? state.trips + 1 : 1;
      if (cause) this.adopt({ name: 'open', ...datedAfter(state, date), trips, cause, suspects: [] });
    } else if (state.name === 'open' && date >= openUntil(state, rule)) {
      // Dated from the end of the open time, so that two owners name the same period and share its probes.
      const { trips, suspects } = state;
      const dated = datedAfter(state, openUntil(state, rule));
      this.adopt({ name: 'half-open', ...dated, trips, suspects, passed: 0, failed: 0 });
    } else if (state.name === 'half-open') {
      this.conclude(state, now);
    }
  }

  /** Whether this client may send a probe now, under the given name. */
  startProbe(probe: string, client: string, now: number): boolean {
    const { state, rule } = this;
    if (state.name !== 'half-open') return false;
    const { probes } = this;
    for (const [other, { client: holder, expiresAt }] of probes.inFlight) {
      if (expiresAt > now) continue;
      probes.inFlight.delete(other);
      probes.silent = withSuspect(probes.silent, holder);
    }
    if (state.passed + state.failed + probes.inFlight.size >= rule.probes) return false;
    if (this.yieldsProbe(client, probes.silent.reduce(withSuspect, state.suspects), now)) return false;
    probes.inFlight.set(probe, { client, expiresAt: now + rule.probeTimeoutMs });
    return true;
  }

  /** Frees the place of a probe that was never sent. */
  cancelProbe(probe: string): void {
    this.period?.inFlight.delete(probe);
  }

  /**
   * `period` is the `since` of the state that the probe started in. False for a stale or repeated result.
   * A probe that expired, or that another owner started, still tells how the dependency is.
   */
  endProbe(probe: string, period: number, client: string, outcome: Outcome, now: number): boolean {
    const { state } = this;
    if (state.name !== 'half-open' || state.since !== period || this.probes.ended.has(probe)) return false;
    const { inFlight, ended } = this.probes;
    inFlight.delete(probe);
    if (ended.add(probe).size > ENDED_KEPT) ended.delete(ended.values().next().value!);
    if (outcome === 'ignored') return true;
    const suspects = withSuspect(state.suspects, client);
    const result = outcome === 'success' ? { passed: state.passed + 1 } : { failed: state.failed + 1, suspects };
    this.state = { ...state, ...result };
    this.conclude(this.state, now);
    return true;
  }

  private get probes(): Period {
    this.period ??= { inFlight: new Map(), ended: new Set(), silent: [] };
    return this.period;
  }

  /** Closes or opens again, once enough probes have ended to tell. */
  private conclude(state: HalfOpen, now: number): void {
    const { probes, probesToClose } = this.rule;
    const { trips, suspects } = state;
    const dated = datedAfter(state, this.dateOf(now));
    if (state.passed >= probesToClose) this.adopt({ name: 'closed', ...dated, trips });
    else if (state.failed > probes - probesToClose) {
      this.adopt({ name: 'open', ...dated, trips: trips + 1, cause: 'probe-failed', suspects });
    }
  }

  /** Those whose probes failed last leave the next to the rest, so that one faulty client cannot keep the breaker open for all. */
  private yieldsProbe(client: string, suspects: readonly string[], now: number): boolean {
    if (!suspects.includes(client)) return false;
    const seen = this.window.seenSince(now - Math.max(YIELD_PROBE_MS, this.rule.openMs));
    return seen.length >= 2 && suspects.slice(-Math.floor(seen.length / 2)).includes(client);
  }
}
