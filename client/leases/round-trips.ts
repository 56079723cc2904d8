import { MAX_LEASES } from '../../core/leases/terms.js';
import type { Clock } from '../../runtime/clock.js';
import type { LeaseTable } from './lease-table.js';

/** Time enough for a lone caller to go twice round `MAX_LEASES` keys. Renewals for this long cost less than one message. */
export const LONG_WINDOW_MS = 4000;
const MAX_KEYS = 2 * MAX_LEASES;
/** `repeating` is an average over about this many checks. */
const REMEMBERED_CHECKS = 256;

/**
 * Counts the messages that each unleased key costs a client whose checks travel alone, or nearly. Such a caller is so
 * slow that none of its keys looks busy, though with leases on them all they would be.
 */
export class RoundTrips {
  private readonly messages = new Map<LeaseTable, Map<string, number>>();
  private keys = 0;
  /** The part of recent checks whose key had cost more than a message. It is low if keys are rare, as in a long tail. */
  private repeating = 0;
  private since = 0;

  constructor(private readonly clock: Clock) {}

  /** Counts a check that had this `part` of a message. True if its key is worth a lease. */
  count(table: LeaseTable, key: string, part: number): boolean {
    if (this.keys >= MAX_KEYS) this.restart();
    if (this.keys === 0) this.since = this.clock.now();
    const byKey = this.messages.get(table) ?? new Map<string, number>();
    const before = byKey.get(key) ?? 0;
    if (before === 0) this.keys++;
    this.messages.set(table, byKey.set(key, before + part));
    const repeats = before + part > 1;
    this.repeating += (Number(repeats) - this.repeating) / REMEMBERED_CHECKS;
    // Of many rare keys, some come twice by chance. Their leases would go unused.
    return repeats && this.repeating > 0.5;
  }

  /** Starts a new window if this one is over. */
  age(now: number): void {
    if (this.keys > 0 && now - this.since >= LONG_WINDOW_MS) this.restart();
  }

  private restart(): void {
    this.messages.clear();
    this.keys = this.repeating = 0;
  }
}
