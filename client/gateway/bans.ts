import { MAX_BATCH } from '../../core/input.js';
import { counterId } from '../../core/limits/step.js';
import type { Ban, Strikes } from '../../proto/gen/weir/v1/limiter.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';

/** Strikes wait this long, so that a flood of them makes few reports. */
const SEND_AFTER_MS = 100;

/** Keys whose strikes wait for one report. Past this, a rule can still have its even part of as many. */
const MAX_UNREPORTED = 8 * MAX_BATCH;
const SWEEP_MS = 10_000;

/** The bans that the cluster has pushed, and the refusals that it has yet to hear of. */
export class Bans {
  /** When each ends, on this process's clock. */
  private readonly ends = new Map<string, number>();
  private readonly strikes = new Map<string, Strikes>();
  private readonly keysByRule = new Map<string, number>();
  private timer: Timer | undefined;
  private sweptAt = 0;

  /** `lifted` hears of each key whose ban an operator has ended. */
  constructor(
    private readonly upstream: Upstream,
    private readonly lifted: (rule: string, key: string) => void,
    private readonly clock: Clock = systemClock,
  ) {}

  /** 0 if the key is not banned. */
  leftMs(rule: string, key: string): number {
    const end = this.ends.size === 0 ? undefined : this.ends.get(counterId(rule, key));
    return end === undefined ? 0 : Math.max(0, Math.ceil(end - this.clock.now()));
  }

  /** If the list is `complete`, the bans that it leaves out are over. */
  follow(bans: readonly Ban[], complete: boolean): void {
    if (complete) this.ends.clear();
    if (bans.length === 0) return;
    const now = this.clock.now();
    for (const { rule, key, leftMs } of bans) {
      const id = counterId(rule, key);
      this.ends.set(id, now + leftMs);
      // These led to this ban, and must not count towards another.
      this.strikes.delete(id);
      if (leftMs === 0) this.lifted(rule, key);
    }
    if (now - this.sweptAt < SWEEP_MS) return;
    this.sweptAt = now;
    for (const [id, end] of this.ends) if (end <= now) this.ends.delete(id);
  }

  /** Counts a refusal towards a ban. */
  strike(rule: string, key: string): void {
    const id = counterId(rule, key);
    const known = this.strikes.get(id);
    if (known) known.count++;
    else if (this.takePlace(rule)) this.strikes.set(id, { rule, key, count: 1 });
    this.timer ??= this.clock.after(SEND_AFTER_MS, () => this.flush()).keepAlive(false);
  }

  /** Strikes that are lost are not sent again, which could count them twice. */
  async flush(): Promise<void> {
    this.timer?.cancel();
    this.timer = undefined;
    const strikes = [...this.strikes.values()];
    this.strikes.clear();
    this.keysByRule.clear();
    const reports: Promise<unknown>[] = [];
    while (strikes.length > 0) reports.push(this.upstream.report({ strikes: strikes.splice(0, MAX_BATCH) }));
    await Promise.allSettled(reports);
  }

  private takePlace(rule: string): boolean {
    const keys = this.keysByRule.get(rule) ?? 0;
    if (this.strikes.size >= MAX_UNREPORTED && keys * this.keysByRule.size >= MAX_UNREPORTED) return false;
    this.keysByRule.set(rule, keys + 1);
    return true;
  }
}
