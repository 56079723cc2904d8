import { MAX_BATCH } from '../../core/input.js';
import { counterId } from '../../core/limits/step.js';
import type { Ban, Strikes } from '../../proto/gen/weir/v1/limiter.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import type { BanTable } from '../limits/ban-table.js';

/** Strikes wait this long, so that a flood of them makes few reports. */
const SEND_AFTER_MS = 100;

/** Keys whose strikes wait for one report. Past this, a rule can still have its even part of as many. */
const MAX_UNREPORTED = 8 * MAX_BATCH;

/** The policies' side of bans: the refusals that the cluster has yet to hear of. */
export class Bans {
  private readonly strikes = new Map<string, Strikes>();
  private readonly keysByRule = new Map<string, number>();
  private timer: Timer | undefined;

  constructor(
    private readonly upstream: Upstream,
    private readonly table: BanTable,
    private readonly clock: Clock = systemClock,
  ) {}

  /** 0 if the key is not banned. */
  leftMs(rule: string, key: string): number {
    return this.table.leftMs(rule, key);
  }

  /** The strikes that led to a ban must not count towards another. */
  follow(bans: readonly Ban[]): void {
    for (const { rule, key } of bans) this.strikes.delete(counterId(rule, key));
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
