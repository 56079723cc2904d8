import type { Clock } from '../../runtime/clock.js';
import type { Coordination } from '../cluster/coordination.js';
import { encodeRecord, TURN } from '../cluster/records.js';

/** An attempt that takes longer than this may never fit between a stream of quick edits. */
const SLOW_MS = 100;
const LONGEST_WAIT_MS = 8000;
const POLL_MS = 20;

/**
 * Lets a slow change of the rules, such as a file with many overrides, get through. Once it has lost a swap it takes
 * the lock, and edits wait for it. The swap alone keeps the rules right, so a lock that is lost or ignored does no harm.
 */
export class EditLock {
  private lostSlowly = false;

  constructor(
    private readonly coordination: Coordination,
    private readonly clock: Clock,
  ) {}

  /** Resolves when no change has the lock, or after a while. */
  async free(): Promise<void> {
    const endAt = this.clock.now() + LONGEST_WAIT_MS;
    while (this.coordination.entries.has(TURN) && this.clock.now() < endAt) {
      await new Promise<void>((resolve) => this.clock.after(POLL_MS, resolve));
    }
  }

  /** Makes one attempt, which gives undefined if another change came first. */
  async attempt<T>(work: () => Promise<T | undefined>): Promise<T | undefined> {
    const { coordination, clock } = this;
    const take = { key: TURN, value: encodeRecord({}), ifRevision: 0, leased: true };
    // A write that fails may still have happened, and must then be undone.
    const held = this.lostSlowly && (await coordination.write(take).catch(() => true));
    const startedAt = clock.now();
    this.lostSlowly = false;
    try {
      const result = await work();
      this.lostSlowly = result === undefined && clock.now() - startedAt > SLOW_MS;
      return result;
    } finally {
      if (held) await this.release();
    }
  }

  private async release(): Promise<void> {
    const again = (): void => void this.clock.after(LONGEST_WAIT_MS / 8, () => this.release()).keepAlive(false);
    await this.coordination.write({ key: TURN, value: undefined }).catch(again);
  }
}
