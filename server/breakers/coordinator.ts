import { blockOf, SOON_MS } from '../../core/breakers/admission.js';
import type { Outcome } from '../../core/breakers/breaker.js';
import { LAG_MS } from '../../core/breakers/outcome-window.js';
import { counterId, type Step, type Store } from '../../core/limits/step.js';
import type { BreakerId, Outcomes, Probe } from '../../proto/gen/weir/v1/limiter.js';
import type { Timer } from '../../runtime/clock.js';
import type { ClusterView } from '../cluster/view.js';
import type { Observer } from '../support/observer.js';
import { type Account, Accounts } from './accounts.js';
import { CallerBreakers, isOwnProbe } from './caller-breakers.js';
import { formatProbePermit, parseProbePermit, probeCharge, probeRefund } from './probe-permit.js';
import type { BreakerStates } from './states.js';

const REVIEW_MS = 50;
const SWEEP_MS = 10_000;
/** A new owner takes this long to hear from the clients that call seldom. */
const TAKEOVER_MS = 3000;
/** A half-open breaker that nobody has called for so long is closed, which frees its record. */
const ABANDONED_MS = 3_600_000;

function probeOutcome({ successes, failures, slow }: Outcomes): Outcome {
  if (failures + slow > 0) return 'failure';
  return successes > 0 ? 'success' : 'ignored';
}

/** Judges the breakers that this node owns, and hands out their probes. */
export class BreakerCoordinator {
  readonly accounts: Accounts;
  private readonly callers: CallerBreakers;
  /** Reviewed on a timer, because time alone may bring their next transition. */
  private readonly watched = new Set<Account>();
  private readonly timers: readonly Timer[];

  constructor(
    private readonly view: ClusterView,
    private readonly breakerStates: BreakerStates,
    private readonly store: Store,
    private readonly observer: Observer,
  ) {
    this.accounts = new Accounts(view, breakerStates);
    const clock = view.localClock;
    this.callers = new CallerBreakers(clock);
    this.timers = [clock.every(REVIEW_MS, () => this.reviewWatched()), clock.every(SWEEP_MS, () => this.sweep())];
  }

  /** Counts one report's outcomes, in the metrics too if `observed`, and publishes each transition that they bring. */
  async record(client: string, sequence: number, reported: readonly Outcomes[], observed: boolean): Promise<void> {
    const now = this.view.localClock.steadyNow();
    // Asked once for each account: a report may name a breaker twice, and is no repeat of itself.
    const isNew = new Map<Account, boolean>();
    const refunds: Step[] = [];
    for (const outcomes of reported) {
      const account = this.accounts.get(outcomes.breaker!, now);
      if (account === undefined) continue;
      const { breaker } = account;
      if (!isNew.has(account)) isNew.set(account, breaker.window.hearFrom(client, sequence, now));
      if (observed && isNew.get(account)) this.observer.outcomes(outcomes);
      if (outcomes.probe !== '' && !isOwnProbe(outcomes.probe))
        refunds.push(...this.endProbe(account, client, outcomes, now));
      else if (isNew.get(account)) this.count(account, client, outcomes, now);
      if (outcomes.failures + outcomes.slow > 0) account.watchUntil = now + Math.max(TAKEOVER_MS, LAG_MS) + REVIEW_MS;
      this.review(account, now);
    }
    if (refunds.length > 0) await this.store.apply(refunds);
  }

  /**
   * Answers a client that asks to send a probe. While the fleet's breaker is closed, the answer is that of the breaker
   * kept here on that client's calls alone (`CallerBreakers`): a permit, or a refusal with its reason as the state's `cause`.
   */
  async probe(client: string, id: BreakerId): Promise<Probe> {
    const now = this.view.localClock.steadyNow();
    const account = this.accounts.get(id, now);
    if (account === undefined) return { permit: '', retryAfterMs: SOON_MS, state: undefined };
    const { breaker } = account;
    breaker.window.hearFrom(client, 0, now);
    this.review(account, now);
    if (breaker.state.name === 'closed') {
      const entry = this.callers.enter(account, client, now);
      const state = this.breakerStates.describe(id, this.breakerStates.ownStateOf(id));
      if (entry.allowed) return { permit: entry.probe, retryAfterMs: entry.probe ? 0 : SOON_MS, state };
      return { permit: '', retryAfterMs: entry.retryAfterMs!, state: { ...state, cause: entry.reason } };
    }
    const permit = await this.drawProbePermit(account, client, now);
    const block = blockOf(breaker.state, breaker.rule, this.view.clock.now());
    const retryAfterMs = permit ? 0 : (block?.retryAfterMs ?? SOON_MS);
    return { permit, retryAfterMs, state: this.breakerStates.describe(id, this.breakerStates.ownStateOf(id)) };
  }

  close(): void {
    for (const timer of this.timers) timer.cancel();
  }

  /** Counts calls for their caller and for the fleet, to which a caller's own probe is an ordinary call. */
  private count(account: Account, client: string, outcomes: Outcomes, now: number): void {
    const { callers } = this;
    if (outcomes.probe === '') callers.record(account, client, outcomes, now);
    else callers.endProbe(account, client, outcomes.probe, probeOutcome(outcomes), now);
    account.breaker.record(client, callers.isOpen(account, client, now) ? { ...outcomes, open: true } : outcomes, now);
  }

  /** Empty if no probe is free. Each is also charged in the store, so that two owners at once send no more probes than one. */
  private async drawProbePermit({ id, breaker }: Account, client: string, now: number): Promise<string> {
    const period = breaker.state.since;
    const probe = this.view.localClock.uniqueId().slice(0, 8);
    if (!breaker.startProbe(probe, client, now)) return '';
    const [drawn] = await this.store.apply([probeCharge(breaker.rule, id.key, period)]);
    if (drawn!.fits && breaker.state.since === period)
      return formatProbePermit({ period, chargedAt: drawn!.at, probe });
    breaker.cancelProbe(probe);
    return '';
  }

  /** Returns the refund that is due if the probe showed nothing. */
  private endProbe({ id, breaker }: Account, client: string, outcomes: Outcomes, now: number): Step[] {
    const probePermit = parseProbePermit(outcomes.probe);
    const outcome = probeOutcome(outcomes);
    const counted = breaker.endProbe(probePermit.probe, probePermit.period, client, outcome, now);
    return counted && outcome === 'ignored' ? [probeRefund(breaker.rule, id.key, probePermit)] : [];
  }

  /** Makes the transition that is due, if any, and tells the cluster. */
  private review(account: Account, now: number): void {
    const { id, breaker } = account;
    const wasClosed = breaker.state.name === 'closed';
    const { calls, failures, slow } = breaker.window.counts;
    if (!wasClosed || (calls > 0 && failures + slow > 0)) breaker.review(now, this.mayHaveUnheardClients(account, now));
    if (wasClosed && breaker.state.name === 'open') account.trippedOn = { calls, failures };
    if (breaker.state !== this.breakerStates.stateOf(id)) this.breakerStates.publish({ ...id, state: breaker.state });
    if (breaker.state.name === 'open' || now < account.watchUntil) this.watched.add(account);
    else this.watched.delete(account);
  }

  /** Whether healthy clients may be missing from the window, so that the worst of those in it must be left out. */
  private mayHaveUnheardClients(account: Account, now: number): boolean {
    const { view } = this;
    const { id, createdAt } = account;
    // A node that stands in for a slow or dead owner hears only its own clients.
    if (view.ownerIdOf(counterId(id.name, id.key)) !== view.id) account.stoodInAt = now;
    if (now - account.stoodInAt < TAKEOVER_MS) return true;
    // A lost node's clients are not counted until they have found another.
    if (Math.abs(view.clock.at(now) - (view.ownerLostAt ?? 0)) < 2 * TAKEOVER_MS) return true;
    if (!view.hadClients(3, TAKEOVER_MS)) return false;
    const justBegun = now - createdAt < LAG_MS || now - view.ownersChangedAt < TAKEOVER_MS;
    // With two heard from, one may be failing alone while the reports of a third are held up.
    return justBegun || account.breaker.window.active(now).length >= 2;
  }

  private reviewWatched(): void {
    const now = this.view.localClock.steadyNow();
    for (const account of this.watched) {
      const { id } = account;
      // With no etcd a dead owner keeps its shards, so whoever stood in for it must end the open time.
      const judging = this.judges(id) || (account.stoodInAt > 0 && this.breakerStates.stateOf(id).name === 'open');
      if (judging && this.accounts.get(id, now) === account) this.review(account, now);
      else this.watched.delete(account);
    }
  }

  private sweep(): void {
    const now = this.view.localClock.steadyNow();
    this.callers.sweep(now);
    this.accounts.sweep(now);
    // States with no account here: they opened under another owner, or nobody calls them any more.
    for (const { name, key, state } of this.breakerStates.records) {
      const id = { name, key };
      if (!this.judges(id) || this.accounts.has(id)) continue;
      const account = state.name === 'open' ? this.accounts.get(id, now) : undefined;
      if (account) this.review(account, now);
      if (state.name === 'half-open' && this.view.clock.at(now) - state.since > ABANDONED_MS) {
        this.breakerStates.publish({
          ...id,
          state: { name: 'closed', since: this.breakerStates.nextSince(id), trips: 0 },
        });
      }
    }
  }

  /** This node owns the breaker, or no live node does. */
  private judges({ name, key }: BreakerId): boolean {
    return this.view.ownerOf(counterId(name, key)) === undefined;
  }
}
