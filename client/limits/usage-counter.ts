import type { Decision } from '../../core/limits/decision.js';
import type { Duplicates, Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { KeyCounts } from './key-counts.js';
import { KeySample } from './key-sample.js';

/** What one process has decided under one name since its last report. */
export class UsageCounter {
  /** Checks paid from a lease. */
  leased = 0;
  readonly keys: KeyCounts = new KeyCounts();
  private readonly allowed: KeySample;
  private readonly refused: KeySample;
  private shadowed = 0;
  private degraded = 0;
  private duplicates: Duplicates | undefined = undefined;
  private reporting = false;

  /** `active` collects the counters that have something to report, so that idle rules cost nothing. */
  constructor(
    private readonly name: string,
    private readonly active: Set<UsageCounter>,
    clock: Clock,
  ) {
    this.allowed = new KeySample(clock);
    this.refused = new KeySample(clock);
  }

  count({ allowed, key, reason, degraded }: Decision): void {
    if (allowed) this.countAllowed(key, 1, reason === 'shadow');
    else this.countRefused(key);
    if (degraded) this.degraded++;
  }

  /** As `count`, for admissions from a lease. */
  countLeased(key: string, calls: number, degraded: boolean): void {
    this.countAllowed(key, calls, false);
    this.leased += calls;
    if (degraded) this.degraded += calls;
  }

  countRefused(key: string): void {
    this.markActive();
    const row = this.keys.rowFor(key, this.refused.add(key), true);
    if (row) row.refused++;
  }

  /** Notes that another check has counted the request of one that is counted here. */
  countDuplicate(allowed: boolean, shadowed: boolean, degraded: boolean): void {
    this.duplicates ??= { allowed: 0, refused: 0, shadowed: 0, degraded: 0 };
    if (allowed) this.duplicates.allowed++;
    else this.duplicates.refused++;
    if (shadowed) this.duplicates.shadowed++;
    if (degraded) this.duplicates.degraded++;
  }

  takeUsage(): Usage {
    const { shadowed, degraded, leased } = this;
    const usage: Usage = {
      rule: this.name,
      allowed: this.allowed.calls,
      refused: this.refused.calls,
      shadowed,
      degraded,
      leased,
      allowedKeys: this.allowed.take(),
      refusedKeys: this.refused.take(),
      keys: this.keys.take(),
      duplicates: undefined,
    };
    if (this.duplicates) usage.duplicates = this.takeDuplicates(usage);
    this.shadowed = this.degraded = this.leased = 0;
    this.reporting = false;
    this.active.delete(this);
    return usage;
  }

  private countAllowed(key: string, calls: number, shadowed: boolean): void {
    this.markActive();
    const row = this.keys.rowFor(key, this.allowed.add(key, calls), shadowed);
    if (row) row.allowed += calls;
    if (!shadowed) return;
    this.shadowed += calls;
    if (row) row.shadowed += calls;
  }

  /** A duplicate may be noted before its lease has counted the call. It then waits for a later report. */
  private takeDuplicates(usage: Usage): Duplicates {
    const waiting = this.duplicates!;
    const taken = { ...waiting };
    for (const name of ['allowed', 'refused', 'shadowed', 'degraded'] as const) {
      taken[name] = Math.min(waiting[name], usage[name]);
      waiting[name] -= taken[name];
    }
    if (waiting.allowed + waiting.refused === 0) this.duplicates = undefined;
    return taken;
  }

  private markActive(): void {
    if (this.reporting) return;
    this.reporting = true;
    this.active.add(this);
  }
}
