import { admit, type Block, blocked, blockOf, SOON_MS } from '../../core/breakers/admission.js';
import { Breaker, type Outcome } from '../../core/breakers/breaker.js';
import type { BreakerRule } from '../../core/breakers/rule.js';
import { CLOSED, isForced, rampShare, type State, type StateName } from '../../core/breakers/state.js';
import type { BreakerState, Outcomes } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Reporter } from './reporter.js';
import { Unreported } from './unreported.js';

/** A call that the breaker lets through. End it exactly once. */
export interface Pass {
  readonly allowed: true;
  readonly probe: boolean;
  end(outcome: Outcome, slow: boolean): void;
}

export interface Transition {
  readonly breaker: string;
  readonly key: string;
  readonly from: StateName;
  readonly to: StateName;
  /** `local` if this client decided alone, on its own calls. */
  readonly scope: 'fleet' | 'local';
  /** Why it opened. */
  readonly cause: string | undefined;
}

/** What the keys of one breaker have in common. */
export interface Family {
  rule: BreakerRule;
  /** An operator's state for every key. */
  forced: State | undefined;
  readonly reporter: Reporter;
  announce(transition: Transition): void;
}

/** Steps of this size spread any run of calls evenly from 0 to 1, so a ramp passes its share without clumps. */
const GOLDEN_RATIO_STEP = 0.6180339887;
/** An outcome window counts by client. In this client's own, every call has this name. */
const SELF = '';

function localState({ state: name, ageMs, trips, cause }: BreakerState, now: number): State {
  return { name, since: now - ageMs, trips, cause, suspects: [], passed: 0, failed: 0 } as State;
}

/**
 * One key of a breaker, in one client. It follows the fleet's state while that is not closed and the cluster
 * answers, and otherwise its own, which only its own calls move.
 */
export class LocalBreaker {
  /** Called since the last sweep. */
  used = true;
  /** No longer among the client's breakers, so whoever kept it must get it again. */
  forgotten = false;
  readonly unreported: Unreported;
  private fleet: State = CLOSED;
  /** The fleet's `since` on a node's clock; in `fleet` it is on ours. */
  private version = 0;
  /** The state machine, run on this client's calls alone. */
  private readonly own: Breaker;
  /** The state that listeners were last told. */
  private announced: StateName = 'closed';
  /** Shared by every ordinary call until the next transition. */
  private pass: Pass;
  /** Closed with no ramp, so a call passes without a look at the clock. */
  passesAll = true;
  /** Successes not yet recorded in `own`. Recording them together saves reading the clock for each. */
  private unrecorded = 0;
  /** The window has failures but is under `minCalls`. One more success may then trip it, so each is recorded at once. */
  private successMayTrip = false;
  /** From 0 to 1, moved on by each call. During a ramp, the call passes if this is under the ramp's share. */
  private chance: number;
  private ownProbes = 0;
  private probesAsked = 0;
  /** The owner had no probe to give, so it is not asked until then. */
  private askAgainAt = 0;

  constructor(
    private readonly family: Family,
    readonly key: string,
    private readonly clock: Clock,
  ) {
    this.unreported = new Unreported(clock);
    this.chance = clock.random();
    this.own = new Breaker(family.rule);
    this.pass = this.newPass();
    this.announced = this.state.name;
    this.passesAll = family.forced === undefined;
  }

  get rule(): BreakerRule {
    return this.family.rule;
  }

  get state(): State {
    const { fleet, family } = this;
    if (family.forced) return family.forced;
    return isForced(fleet) || (fleet.name !== 'closed' && !family.reporter.down) ? fleet : this.own.state;
  }

  /** The fleet's state is not closed. Such a breaker must be kept, since that state is pushed only once. */
  get heldByFleet(): boolean {
    return this.fleet.name !== 'closed';
  }

  /** Closed, with no failure in its window. */
  get healthy(): boolean {
    return this.passesAll && this.own.window.counts.failures === 0;
  }

  /** Whether a call now would surely be refused. It takes no probe and counts nothing. */
  get block(): Block | undefined {
    if (this.passesAll) return undefined;
    const { state } = this;
    const now = this.clock.now();
    const waits =
      state === this.fleet && state.name === 'half-open' && !this.family.reporter.down && now < this.askAgainAt;
    return waits ? blocked(this.askAgainAt - now) : blockOf(state, this.rule, now);
  }

  /** Asks to make a call. The answer is a promise only where the cluster must be asked for a probe. It never rejects. */
  enter(): Pass | Block | Promise<Pass | Block> {
    this.used = true;
    if (this.passesAll) return this.pass;
    const now = this.clock.now();
    const followsFleet = this.heldByFleet && !this.family.reporter.down;
    if (!followsFleet && this.own.state.name !== 'closed') this.own.review(now);
    this.refresh(now);
    this.chance = (this.chance + GOLDEN_RATIO_STEP) % 1;
    const answer = admit(this.state, this.rule, now, this.chance);
    if (answer === 'pass') return this.pass;
    if (answer !== 'probe') return this.refuse(answer);
    return followsFleet ? this.askFleet(now) : this.probeAlone(now);
  }

  /** Counts a call that was turned away because of `block`, which also tells the owner that this client waits. */
  refuse(block: Block): Block {
    this.used = true;
    this.unreported.refused++;
    this.family.reporter.note(this, false);
    return block;
  }

  /** Takes the fleet's state, which is undefined if the fleet has none. True if that reset this client's own state machine. */
  follow(told: BreakerState | undefined, evenIfOlder: boolean): boolean {
    const version = told?.since ?? 0;
    if (version === this.version || (version < this.version && !evenIfOlder)) return false;
    this.version = version;
    if (version === 0 && this.fleet.name === 'closed') return false;
    const now = this.clock.now();
    // A node that knows no state may have lost it. That is no recovery, so this client stays open and probes alone.
    const lost = version === 0 && !isForced(this.fleet);
    this.fleet = told && version > 0 ? localState(told, now) : { ...CLOSED };
    if (this.key === '') this.family.forced = isForced(this.fleet) ? this.fleet : undefined;
    this.askAgainAt = 0;
    if (lost) this.refresh(now);
    else this.restart(now);
    return !lost;
  }

  /** Resets this client's own state machine to the fleet's state, with an empty window. */
  restart(now: number): void {
    this.own.adopt(this.fleet);
    this.own.window.clear();
    this.unreported.forget();
    this.unrecorded = 0;
    this.successMayTrip = false;
    this.pass = this.newPass();
    this.refresh(now, 'fleet');
  }

  takeOutcomes(now: number): Outcomes {
    if (this.unrecorded > 0) this.recordOwn(0, 0, 0, now);
    const open = this.fleet.name === 'closed' && this.own.state.name !== 'closed';
    return this.unreported.take({ name: this.rule.name, key: this.key }, open, now);
  }

  /** An outcome counts only if the state is still the one that its call began in. */
  private newPass(): Pass {
    const { fleet } = this;
    const own = this.own.state;
    return {
      allowed: true,
      probe: false,
      end: (outcome, slow) => {
        if (outcome === 'ignored') return;
        if (fleet === this.fleet) this.report(outcome, slow);
        if (own !== this.own.state) return;
        const succeeded = outcome === 'success';
        if (succeeded && !slow && !this.successMayTrip) this.unrecorded++;
        else this.recordOwn(Number(succeeded), Number(!succeeded), Number(slow), this.clock.now());
      },
    };
  }

  private report(outcome: Outcome, slow: boolean): void {
    const urgent = this.unreported.add(outcome === 'success', slow);
    if (urgent || !this.unreported.noted) this.family.reporter.note(this, urgent);
  }

  private recordOwn(successes: number, failures: number, slow: number, now: number): void {
    const { own } = this;
    const before = own.state;
    own.rule = this.rule;
    // Dated just before this outcome, so that they do not end a run of failures that it starts.
    own.record(SELF, { successes: this.unrecorded, failures: 0, slow: 0, successAgeMs: 0.001 }, now);
    own.record(SELF, { successes, failures, slow, successAgeMs: 0 }, now);
    this.unrecorded = 0;
    if (this.family.forced === undefined) own.review(now);
    const { counts } = own.window;
    this.successMayTrip = counts.failures + counts.slow > 0 && counts.calls < this.rule.minCalls;
    if (own.state === before) return;
    this.pass = this.newPass();
    this.family.reporter.hurry();
    this.refresh(now);
  }

  private probeAlone(now: number): Pass | Block {
    const { own, fleet } = this;
    const probe = `${++this.ownProbes}`;
    const period = own.state.since;
    own.rule = this.rule;
    if (!own.startProbe(probe, SELF, now)) return this.refuse(blocked(SOON_MS));
    const end = (outcome: Outcome, slow: boolean): void => {
      if (outcome !== 'ignored' && fleet === this.fleet) this.report(outcome, slow);
      own.endProbe(probe, period, SELF, slow && outcome === 'success' ? 'failure' : outcome, this.clock.now());
      if (own.state.since !== period) this.pass = this.newPass();
      this.refresh(this.clock.now());
    };
    return { allowed: true, probe: true, end };
  }

  private askFleet(now: number): Block | Promise<Pass | Block> {
    if (now < this.askAgainAt || this.probesAsked >= this.rule.probes) return this.refuse(blocked(SOON_MS));
    const { reporter } = this.family;
    const id = { name: this.rule.name, key: this.key };
    this.probesAsked++;
    return reporter.askProbe(id).then((probe) => {
      this.probesAsked--;
      if (probe?.state?.since === 0 && this.fleet.name !== 'closed') {
        // The node has never heard of this breaker, which is no recovery. This client's own probes must show one.
        this.fleet = { ...CLOSED };
        this.version = 0;
      } else if (probe?.state) {
        this.follow(probe.state, false);
      }
      if (probe?.permit) {
        return {
          allowed: true,
          probe: true,
          end: (outcome, slow) => reporter.endProbe(id, probe.permit, outcome, slow),
        };
      }
      if (this.fleet.name === 'closed' || reporter.down) return this.enter();
      const retryAfterMs = probe?.retryAfterMs ?? SOON_MS;
      this.askAgainAt = this.clock.now() + Math.min(SOON_MS, retryAfterMs);
      return this.refuse(blocked(retryAfterMs));
    });
  }

  /** Call after any change of state: it updates `passesAll` and tells the listeners. */
  private refresh(now: number, scope?: Transition['scope']): void {
    const { state, announced: from, rule } = this;
    this.passesAll = state.name === 'closed' && this.fleet.name === 'closed' && rampShare(state, rule, now) === 1;
    if (state.name === from) return;
    this.announced = state.name;
    this.family.announce({
      breaker: rule.name,
      key: this.key,
      from,
      to: state.name,
      scope: scope ?? (state === this.fleet ? 'fleet' : 'local'),
      cause: state.name === 'open' ? state.cause : undefined,
    });
  }
}
