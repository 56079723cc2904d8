import { MAX_LEASES } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Clock } from '../../runtime/clock.js';

/** Renewing a lease for this long costs about as much CPU as sending one message. */
const WINDOW_MS = 6000;
const MAX_KEYS = 1.25 * MAX_LEASES;
/** `repeating` is an average over about this many checks. */
const REMEMBERED_CHECKS = 256;
const MOSTLY = 0.75;

/**
 * Counts the messages that each unleased key costs a client whose checks travel alone, or nearly. Such a caller is so
 * slow that none of its keys looks busy, though with leases on them all they would be.
 */
export class RoundTrips {
  private readonly messages = new Map<Limit, Map<string, number>>();
  private keys = 0;
  /** The part of recent checks whose key had cost more than a message. */
  private repeating = 0;
  private since = 0;

  constructor(private readonly clock: Clock) {}

  /** The caller keeps coming back to the keys of this window. One with a long tail of rare keys never does. */
  get goingRound(): boolean {
    return this.repeating > MOSTLY;
  }

  /** Counts a check that had this `part` of a message. */
  count(limit: Limit, key: string, part: number): void {
    if (this.keys >= MAX_KEYS) this.restart();
    if (this.keys === 0) this.since = this.clock.now();
    const byKey = this.messages.get(limit) ?? new Map<string, number>();
    const before = byKey.get(key) ?? 0;
    if (before === 0) this.keys++;
    this.messages.set(limit, byKey.set(key, before + part));
    this.repeating += (Number(before + part > 1) - this.repeating) / REMEMBERED_CHECKS;
  }

  /** Ends the window, and gives its keys. */
  take(): { limit: Limit; key: string }[] {
    const keys = [...this.messages].flatMap(([limit, byKey]) => Array.from(byKey.keys(), (key) => ({ limit, key })));
    this.restart();
    return keys;
  }

  /** Starts a new window if this one is over. */
  age(now: number): void {
    if (this.keys > 0 && now - this.since >= WINDOW_MS) this.restart();
  }

  private restart(): void {
    this.messages.clear();
    this.keys = this.repeating = 0;
  }
}
