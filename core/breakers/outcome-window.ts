import type { BreakerRule } from './rule.js';
import { Streak } from './streak.js';
import type { Counts, TripRule } from './trip.js';

/** The longest that a client waits before it reports an outcome. */
export const REPORT_MS = 100;
/** By this time after a call, its report has arrived. */
export const LAG_MS: number = 1.5 * REPORT_MS;
/** A client that has called within this time, or within the window, is active. */
const ACTIVE_MS = 10_000;
/** A client or key that has been silent for this long is forgotten. */
export const FORGET_MS = 600_000;
/** A time window is kept in this many slices, and its calls leave it a slice at a time. */
const SLICES = 20;
/** Further clients are counted as one. */
const MAX_CLIENTS = 10_000;
/** A repeated report is recognised if it is among this many of its client's latest. */
const SEQUENCES_KEPT = 16;

/** See `Outcomes` in limiter.proto. */
export interface Outcomes {
  successes: number;
  failures: number;
  slow: number;
  streak?: number | undefined;
  successAgeMs: number;
  open?: boolean;
}

/** One client's part of the window. */
interface Source extends Counts {
  seenAt: number;
  /** Its own breaker was open at its last report. */
  open: boolean;
  /** Its failures since its last success. */
  readonly run: Streak;
  newest: Entry | undefined;
  readonly sequences: number[];
}

/** Calls of one client that leave the window together. */
interface Entry {
  readonly source: Source;
  readonly at: number;
  calls: number;
  failures: number;
  slow: number;
}

/** A breaker's rolling window of outcomes, by client. */
export class OutcomeWindow {
  private readonly sources = new Map<string, Source>();
  private entries: Entry[] = [];
  /** The entries before this one have left the window. */
  private head = 0;
  private readonly total: Counts = { calls: 0, failures: 0, slow: 0, streak: 0 };

  constructor(public rule: BreakerRule) {}

  /** As of the last `add`, `cause` or `trim`. */
  get counts(): Readonly<Counts> {
    return this.total;
  }

  /** Notes that a client uses the breaker. False if its report with this sequence number has been here before. */
  hearFrom(client: string, sequence: number, now: number): boolean {
    const source = this.sourceOf(client, now);
    source.seenAt = now;
    if (sequence === 0 || client === '') return true;
    if (source.sequences.includes(sequence)) return false;
    if (source.sequences.push(sequence) > SEQUENCES_KEPT) source.sequences.shift();
    return true;
  }

  /** One client's successes in the window. */
  successesOf(client: string, now: number): number {
    this.trim(now);
    const source = this.sources.get(client);
    return source ? Math.round(source.calls - source.failures) : 0;
  }

  /** The clients seen since `time`. */
  seenSince(time: number): string[] {
    const clients: string[] = [];
    for (const [client, source] of this.sources) if (source.seenAt >= time) clients.push(client);
    return clients;
  }

  add(client: string, outcomes: Outcomes, now: number): void {
    const { successes, failures, slow } = outcomes;
    const calls = successes + failures;
    const source = this.sourceOf(client, now);
    source.open = outcomes.open === true;
    if (calls === 0) return;
    source.seenAt = now;
    if (this.rule.streak > 0) {
      // The failures after the report's last success, which must be dated before them.
      const trailing = successes === 0 ? failures : Math.min(failures, outcomes.streak ?? 0);
      if (successes > 0) source.run.succeed(now - Math.max(outcomes.successAgeMs, trailing > 0 ? 0.001 : 0));
      if (trailing > 0) source.run.fail(trailing, now, now - LAG_MS, this.rule.streak);
    }
    let entry = source.newest;
    if (entry === undefined || !this.canJoin(entry, calls, outcomes, now)) {
      entry = { source, at: now, calls: 0, failures: 0, slow: 0 };
      source.newest = entry;
      this.entries.push(entry);
    }
    this.change(entry, calls, failures, Math.min(slow, calls));
    this.trim(now);
  }

  /**
   * Why the breaker should open, if it should. The worst client is left out if three or more are active, or if
   * there may be `unheardClients`.
   */
  cause(now: number, unheardClients: boolean): string | undefined {
    this.trim(now);
    const all = { ...this.total, streak: this.streakOf(undefined, now) };
    const holding = this.rule.trips.filter((trip) => trip.holds(all));
    const leaveWorstOut = holding.length > 0 && (unheardClients || this.active(now).length >= 3);
    const worst = leaveWorstOut ? holding.map((trip) => this.worstBy(trip)) : [];
    const held = holding.find((trip, i) => !leaveWorstOut || trip.holds(this.without(worst[i]!, now)));
    return held?.cause ?? (this.allOpen(now) ? 'clients-open' : undefined);
  }

  /** Forgets the outcomes, but not who the clients are. */
  clear(): void {
    this.entries = [];
    this.head = 0;
    for (const counts of [this.total, ...this.sources.values()]) counts.calls = counts.failures = counts.slow = 0;
    for (const source of this.sources.values())
      Object.assign(source, { open: false, run: new Streak(), newest: undefined });
  }

  /** Forgets the clients that have long been silent. False once none is left. */
  sweep(now: number): boolean {
    this.trim(now);
    const keepMs = Math.max(FORGET_MS, Number.isFinite(this.rule.windowMs) ? this.rule.windowMs : 0);
    for (const [client, source] of this.sources) if (now - source.seenAt > keepMs) this.sources.delete(client);
    return this.sources.size > 0;
  }

  private sourceOf(client: string, now: number): Source {
    const name = this.sources.size < MAX_CLIENTS || this.sources.has(client) ? client : '';
    let source = this.sources.get(name);
    if (source === undefined) {
      // No spread here: V8 would give each source a hidden class of its own.
      source = {
        calls: 0,
        failures: 0,
        slow: 0,
        streak: 0,
        seenAt: now,
        open: false,
        run: new Streak(),
        newest: undefined,
        sequences: [],
      };
      this.sources.set(name, source);
    }
    return source;
  }

  /** Whether each client has opened on its own. They then send too few calls for any trip rule to hold here. */
  private allOpen(now: number): boolean {
    if (this.sources.size < 2) return false;
    const active = this.active(now);
    return active.length >= 2 && active.every((client) => this.sources.get(client)!.open);
  }

  /** Those of the active clients whose own breaker is open. */
  openClients(now: number): string[] {
    return this.active(now).filter((client) => this.sources.get(client)!.open);
  }

  /** The clients that have called lately. */
  active(now: number): string[] {
    const { windowMs } = this.rule;
    return this.seenSince(now - Math.max(ACTIVE_MS, Number.isFinite(windowMs) ? windowMs : 0));
  }

  /** In a window of N calls, only equal outcomes share an entry, so that exactly the oldest can be dropped. */
  private canJoin(entry: Entry, calls: number, { failures, slow }: Outcomes, now: number): boolean {
    if (Number.isFinite(this.rule.windowMs)) return now - entry.at < this.rule.windowMs / SLICES;
    const alike = entry.failures * calls === failures * entry.calls && entry.slow * calls === slow * entry.calls;
    return alike && entry === this.entries.at(-1);
  }

  private change(entry: Entry, calls: number, failures: number, slow: number): void {
    for (const counts of [entry, entry.source, this.total]) {
      counts.calls += calls;
      counts.failures += failures;
      counts.slow += slow;
    }
  }

  /** Drops the calls that have left the window. */
  trim(now: number): void {
    const { windowMs, windowCalls } = this.rule;
    // A window of calls must still be full with the worst client left out, so the busiest one's do not count towards it.
    const uncounted = this.total.calls > windowCalls && this.active(now).length >= 3 ? this.busiest() : undefined;
    for (; this.head < this.entries.length; this.head++) {
      const entry = this.entries[this.head]!;
      const excess = this.total.calls - (uncounted?.calls ?? 0) - windowCalls;
      const dropAll = now - entry.at >= windowMs || (entry.source === uncounted && excess >= 0);
      const calls = dropAll ? entry.calls : Math.max(0, Math.min(entry.calls, excess));
      const part = calls / entry.calls;
      this.change(entry, -calls, -entry.failures * part, -entry.slow * part);
      if (entry.calls > 0) break;
      if (entry.source.newest === entry) entry.source.newest = undefined;
    }
    if (this.head * 2 > this.entries.length) {
      this.entries = this.entries.slice(this.head);
      this.head = 0;
    }
  }

  private busiest(): Source {
    return this.worstBy({ blame: ({ calls }) => calls });
  }

  private worstBy({ blame }: Pick<TripRule, 'blame'>): Source {
    let worst: Source | undefined;
    for (const source of this.sources.values()) if (!worst || blame(source) > blame(worst)) worst = source;
    return worst!;
  }

  /** The window's counts with one client left out. */
  private without(source: Source, now: number): Counts {
    const { calls, failures, slow } = this.total;
    return {
      calls: calls - source.calls,
      failures: failures - source.failures,
      slow: slow - source.slow,
      streak: this.streakOf(source, now),
    };
  }

  /**
   * The failures since any client's last success. Failures are reported sooner than successes, so where they
   * are common a run counts only once the successes around it have had time to arrive.
   */
  private streakOf(without: Source | undefined, now: number): number {
    if (this.rule.streak === 0) return 0;
    const sources = [...this.sources.values()].filter((source) => source !== without);
    const from = sources.reduce((latest, source) => Math.max(latest, source.run.succeededAt), Number.NEGATIVE_INFINITY);
    const countUntil = (until: number): number => {
      for (const source of sources) source.streak = source.run.between(from, until);
      return sources.reduce((sum, source) => sum + source.streak, 0);
    };
    const streak = countUntil(now);
    const common = this.total.failures - (without?.failures ?? 0) - streak >= this.rule.streak;
    return common && this.sources.size > 1 ? countUntil(now - LAG_MS) : streak;
  }
}
