import { randomUUID } from 'node:crypto';
import { steadyNow } from '../../client/clock.js';
import { blockOf, SOON_MS } from '../../core/breaking/admission.js';
import { Breaker } from '../../core/breaking/breaker.js';
import type { BreakerRule } from '../../core/breaking/rule.js';
import { nextSince } from '../../core/breaking/state.js';
import { LAG_MS } from '../../core/breaking/tally.js';
import { shardOf } from '../../core/shards.js';
import { CHARGE, counterId, SETTLE, type Step, type Store, step } from '../../core/step.js';
import type { BreakerId, Outcomes, Probe } from '../../proto/gen/weir/v1/limiter.js';
import type { ClusterView } from '../coordination/view.js';
import type { Observer } from '../stats/observer.js';
import { type BreakerBoard, wireState } from './board.js';

/** Past this, the longest known are forgotten. */
const MAX_ACCOUNTS = 100_000;
const REVIEW_MS = 50;
const SWEEP_MS = 10_000;
/** A new owner takes this long to hear from the clients that call seldom. */
const TAKEOVER_MS = 3000;
/** A half-open breaker that nobody has called for so long is closed, which frees its record. */
const ABANDONED_MS = 3_600_000;

interface Account {
  readonly id: BreakerId;
  readonly breaker: Breaker;
  readonly openedAt: number;
  /** When this node last judged it without owning it. */
  stoodInAt: number;
  /** Time alone may bring a transition until then. */
  watchUntil: number;
  /** When an operator last set every key of this breaker. */
  resetAt: number;
  /** The window as it was when the breaker last opened, which empties it. */
  trippedOn?: { calls: number; failures: number };
}

/** Judges the breakers that this node owns, and hands out their probes. */
export class BreakerDesk {
  private readonly accounts = new Map<string, Account>();
  private readonly watched = new Set<Account>();
  private readonly timers = [
    setInterval(() => this.reviewWatched(), REVIEW_MS).unref(),
    setInterval(() => this.sweep(), SWEEP_MS).unref(),
  ];

  constructor(
    private readonly view: ClusterView,
    private readonly board: BreakerBoard,
    private readonly store: Store,
    private readonly observer: Observer,
  ) {}

  /** The `most` breakers with the most calls, those that are not closed first. An open one has those that tripped it. */
  busiest(most: number, now: number): { id: BreakerId; calls: number; failures: number }[] {
    const called = [];
    for (const { id, breaker, trippedOn } of this.accounts.values()) {
      if (breaker.tally.counts.calls > 0) breaker.tally.trim(now);
      const tripped = trippedOn && ['open', 'half-open'].includes(this.board.stateOf(id).name);
      const { calls, failures } = tripped ? trippedOn : breaker.tally.counts;
      if (calls > 0 && this.view.rules.breakers.has(id.name))
        called.push({ id, calls, failures, rank: tripped ? 0 : 1 });
    }
    return called.sort((a, b) => a.rank - b.rank || b.calls - a.calls).slice(0, most);
  }

  async record(client: string, sequence: number, reported: readonly Outcomes[]): Promise<void> {
    const now = steadyNow();
    const fresh = new Map<Account, boolean>();
    const refunds: Step[] = [];
    for (const outcomes of reported) {
      const account = this.open(outcomes.breaker!, now);
      if (account === undefined) continue;
      const { breaker } = account;
      if (!fresh.has(account)) fresh.set(account, breaker.tally.see(client, sequence, now));
      if (fresh.get(account)) this.observer.outcomes(outcomes);
      if (outcomes.probe !== '') refunds.push(...this.endProbe(account, client, outcomes, now));
      else if (fresh.get(account)) breaker.record(client, outcomes, now);
      if (outcomes.failures + outcomes.slow > 0) account.watchUntil = now + Math.max(TAKEOVER_MS, LAG_MS) + REVIEW_MS;
      this.review(account, now);
    }
    if (refunds.length > 0) await this.store.apply(refunds);
  }

  async probe(client: string, id: BreakerId): Promise<Probe> {
    const now = steadyNow();
    const account = this.open(id, now);
    if (account === undefined) return { permit: '', retryAfterMs: SOON_MS, state: undefined };
    const { breaker } = account;
    breaker.tally.see(client, 0, now);
    this.review(account, now);
    const permit = await this.drawPermit(account, client, now);
    const retryAfterMs = permit ? 0 : (blockOf(breaker.state, breaker.rule, now)?.retryAfterMs ?? SOON_MS);
    return { permit, retryAfterMs, state: wireState({ ...id, state: this.board.ownStateOf(id) }) };
  }

  close(): void {
    for (const timer of this.timers) clearInterval(timer);
  }

  /** The store has the last word, so that two owners at once still send no more probes than one. */
  private async drawPermit({ id, breaker }: Account, client: string, now: number): Promise<string> {
    const { rule, state } = breaker;
    const probe = randomUUID().slice(0, 8);
    if (!breaker.startProbe(probe, client, now)) return '';
    const [drawn] = await this.store.apply([permitStep(rule, id, state.since, CHARGE, 1)]);
    if (drawn!.fits && breaker.state.since === state.since) return `${state.since}:${drawn!.at}:${probe}`;
    breaker.cancelProbe(probe);
    return '';
  }

  private endProbe({ id, breaker }: Account, client: string, outcomes: Outcomes, now: number): Step[] {
    const [period, chargedAt, probe] = outcomes.probe.split(':') as [string, string, string];
    const good = outcomes.successes > 0 ? 'success' : 'ignored';
    const outcome = outcomes.failures + outcomes.slow > 0 ? 'failure' : good;
    const counted = breaker.endProbe(probe, Number(period), client, outcome, now);
    if (!counted || outcome !== 'ignored') return [];
    return [permitStep(breaker.rule, id, Number(period), SETTLE, -1, Number(chargedAt))];
  }

  /** The account, brought up to date with the rules and the board. */
  private open(id: BreakerId, now: number): Account | undefined {
    const rule = this.view.rules.breakers.get(id.name);
    if (rule === undefined) return undefined;
    const name = counterId(id.name, id.key);
    let account = this.accounts.get(name);
    if (account === undefined) {
      if (this.accounts.size >= MAX_ACCOUNTS) this.forgetOldest();
      account = { id, breaker: new Breaker(rule), openedAt: now, stoodInAt: 0, watchUntil: 0, resetAt: 0 };
      this.accounts.set(name, account);
    }
    account.breaker.rule = rule;
    account.breaker.adopt(this.board.stateOf(id));
    const whole = this.board.ownStateOf({ name: id.name, key: '' });
    if (whole.trips === 0 && whole.since > account.resetAt) {
      account.resetAt = whole.since;
      account.breaker.tally.clear();
    }
    return account;
  }

  private review(account: Account, now: number): void {
    const { id, breaker } = account;
    const { state } = breaker;
    const { calls, failures, slow } = breaker.tally.counts;
    if (state.name !== 'closed' || (calls > 0 && failures + slow > 0))
      breaker.review(now, this.missesClients(account, now));
    if (state.name === 'closed' && breaker.state.name === 'open') account.trippedOn = { calls, failures };
    if (breaker.state !== this.board.stateOf(id)) this.board.publish({ ...id, state: breaker.state });
    if (breaker.state.name === 'open' || now < account.watchUntil) this.watched.add(account);
    else this.watched.delete(account);
  }

  /** Whether a fleet of three or more may have clients on this breaker that have not been heard here. */
  private missesClients(account: Account, now: number): boolean {
    const { id, openedAt } = account;
    // Also while the shard has no live owner: each node then hears only its own clients.
    if (this.view.owners[shardOf(counterId(id.name, id.key))] !== this.view.id) account.stoodInAt = now;
    if (now - account.stoodInAt < TAKEOVER_MS) return true;
    // A lost node's clients are not counted until they have found another.
    if (Math.abs(now - (this.view.ownerLostAt ?? 0)) < 2 * TAKEOVER_MS) return true;
    if (!this.view.hadClients(3, TAKEOVER_MS)) return false;
    const young = now - openedAt < LAG_MS || now - this.view.ownersChangedAt < TAKEOVER_MS;
    // Of two that call, one may be sick while a third is held up.
    return young || account.breaker.tally.active(now).length >= 2;
  }

  private reviewWatched(): void {
    const now = steadyNow();
    for (const account of this.watched) {
      const { name, key } = account.id;
      const owned = this.view.ownerOf(counterId(name, key)) === undefined;
      if (owned && this.open(account.id, now) === account) this.review(account, now);
      else this.watched.delete(account);
    }
  }

  private sweep(): void {
    const now = steadyNow();
    for (const [name, account] of this.accounts) if (!account.breaker.tally.sweep(now)) this.accounts.delete(name);
    // Breakers that opened under another owner, or that nobody calls any more.
    for (const { name, key, state } of this.board.records) {
      const id = counterId(name, key);
      if (this.view.ownerOf(id) !== undefined || this.accounts.has(id)) continue;
      const account = state.name === 'open' ? this.open({ name, key }, now) : undefined;
      if (account) this.review(account, now);
      if (state.name === 'half-open' && now - state.since > ABANDONED_MS) {
        this.board.publish({ name, key, state: { name: 'closed', since: nextSince(state, now), trips: 0 } });
      }
    }
  }

  /** A tenth at a time, and none that has seen a failure, as long as there are others. */
  private forgetOldest(): void {
    const spare = [...this.accounts].sort(([, a], [, b]) => Number(a.watchUntil > 0) - Number(b.watchUntil > 0));
    for (const [name] of spare.slice(0, MAX_ACCOUNTS / 10)) this.accounts.delete(name);
  }
}

function permitStep(
  rule: BreakerRule,
  { key }: BreakerId,
  period: number,
  operation: Step['operation'],
  cost: number,
  chargedAt?: number,
): Step {
  return step(rule.probeLimit, `${period}:${key}`, operation, cost, chargedAt);
}
