import type { Limit } from '../limits/limit.js';
import { SETTLE, type Step, step, type Verdict } from '../limits/step.js';
import { hash } from '../sharding/hash.js';
import { CALM_ROUND_MS, type Grant, LEASE_LIFETIME_MS, type Renewal, ROUND_MS } from './terms.js';

export interface Holder {
  /** Of its last report, so that a repeat is ignored. */
  sequence: number;
  seenAt: number;
  /** In tokens a second. */
  demand: number;
  /** Of its mean call. */
  cost: number;
  /** Tokens granted and not yet reported spent or returned. It cannot hand back more. */
  held: number;
}

/**
 * What an owner records of one leased key: who holds it, and what they have handed back. A subclass decides what to
 * draw and grant. `now` is near wall-clock time, which keeps all owners' rounds in step.
 */
export abstract class KeyPlan<H extends Holder = Holder> {
  readonly holders = new Map<string, H>();
  private readonly refunds: Step[] = [];
  /** Calm keys are spread over the calm round, or the renewals of thousands would all come at once. */
  private readonly calmOffset: number;

  constructor(
    public limit: Limit,
    readonly key: string,
  ) {
    this.calmOffset = (hash(key) % (CALM_ROUND_MS / ROUND_MS)) * ROUND_MS;
  }

  /** Whether the owner may forget the key. */
  isOver(_now: number): boolean {
    return this.holders.size === 0;
  }

  leases(now: number): { client: string; held: number; demand: number; ageMs: number }[] {
    return [...this.holders].map(([client, { held, demand, seenAt }]) => ({
      client,
      held,
      demand,
      ageMs: now - seenAt,
    }));
  }

  /** Records a renewal. False if no grant is due: it was a repeat or a release. */
  report(id: string, sequence: number, renewal: Renewal, now: number): boolean {
    let holder = this.holders.get(id);
    if (holder === undefined) {
      holder = this.newHolder();
      this.holders.set(id, holder);
    }
    if (sequence <= holder.sequence) return false;
    const unspent = Math.max(0, holder.held - renewal.consumed);
    holder.held = Math.max(0, Math.min(unspent - this.record(holder, renewal, unspent), renewal.held));
    holder.sequence = sequence;
    holder.seenAt = now;
    holder.demand = renewal.demand;
    holder.cost = Math.max(1, renewal.cost);
    if (renewal.release) this.dismiss(id, holder);
    return !renewal.release;
  }

  /** Whether this holder's renewal calls for a draw. */
  abstract wantsDraw(id: string, now: number): boolean;

  /** The step that draws from the store. Pass its verdict to `distribute` before drawing again. */
  abstract draw(now: number): Step;

  abstract distribute(v: Verdict): void;

  /** Hands a holder what has been drawn for it. */
  abstract collect(id: string, now: number): Grant;

  /** Forgets holders that have died. Their tokens have expired by now. */
  expire(now: number): void {
    for (const [id, holder] of this.holders) {
      if (now - holder.seenAt <= LEASE_LIFETIME_MS) continue;
      holder.demand = holder.held = 0;
      if (!this.waitsFor(holder, now)) this.dismiss(id, holder);
    }
  }

  /** The key has been reset, so its counter has none of the tokens that are out. Gives the dates of those charged ahead. */
  reset(): readonly number[] {
    return [];
  }

  /** Adds to `steps` those that return to the store what holders have handed back since the last call. */
  moveRefunds(steps: Step[]): void {
    while (this.refunds.length > 0) steps.push(this.refunds.shift()!);
  }

  /** Its `sequence` must be below that of any report. */
  protected abstract newHolder(): H;

  /** Takes in the rest of a renewal. Refunds what it hands back of the `unspent` tokens, and returns how many. */
  protected abstract record(holder: H, renewal: Renewal, unspent: number): number;

  /** Refunds what was drawn for a holder and never collected. */
  protected abstract refundUncollected(holder: H): void;

  /** Whether to remember a holder that has gone silent. */
  protected waitsFor(_holder: H, _now: number): boolean {
    return false;
  }

  protected refund(tokens: number, chargedAt: number): void {
    if (tokens > 0 && chargedAt > 0) this.refunds.push(step(this.limit, this.key, SETTLE, -tokens, chargedAt));
  }

  /** A renewal that comes a little early belongs to the round that it was meant for. */
  protected endOfRound(now: number, round: number): number {
    const offset = round === CALM_ROUND_MS ? this.calmOffset : 0;
    return Math.floor((now - offset) / round + 1.25) * round + offset;
  }

  private dismiss(id: string, holder: H): void {
    this.refundUncollected(holder);
    this.holders.delete(id);
  }
}
