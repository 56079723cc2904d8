import type { Limit } from '../../core/limits/limit.js';
import { counterId, type Step, type Verdict, verdict } from '../../core/limits/step.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';

const SWEEP_MS = 10_000;

/** The bans that the cluster has pushed, whether a policy's or a rule's lockouts. */
export class BanTable {
  /** When each ends, and when its key has room again, on this process's clock. */
  private readonly bans = new Map<string, { end: number; retryAt: number }>();
  private sweptAt = 0;

  constructor(private readonly clock: Clock) {}

  /** 0 if the key is not banned. */
  leftMs(rule: string, key: string): number {
    const ban = this.bans.size === 0 ? undefined : this.bans.get(counterId(rule, key));
    return ban === undefined ? 0 : Math.max(0, Math.ceil(ban.end - this.clock.now()));
  }

  /** A policy's ban holds only for that policy's requests, but a lockout for every check. */
  locksOut({ lockout, rule }: Limit, key: string): boolean {
    return lockout !== undefined && this.leftMs(rule, key) > 0;
  }

  /** For a check that cannot be put to a node. Undefined unless its key is locked out. */
  verdictOn({ limit, key }: Step): Verdict | undefined {
    if (!this.locksOut(limit, key)) return undefined;
    const waitMs = this.bans.get(counterId(limit.rule, key))!.retryAt - this.clock.now();
    return verdict(false, 0, waitMs, waitMs, 0, false);
  }

  /** If the list is `complete`, the bans that it leaves out are over. */
  follow(bans: readonly Ban[], complete: boolean): void {
    if (complete) this.bans.clear();
    if (bans.length === 0) return;
    const now = this.clock.now();
    for (const { rule, key, leftMs, retryAfterMs = leftMs } of bans) {
      this.bans.set(counterId(rule, key), { end: now + leftMs, retryAt: now + retryAfterMs });
    }
    if (now - this.sweptAt < SWEEP_MS) return;
    this.sweptAt = now;
    for (const [id, { end }] of this.bans) if (end <= now) this.bans.delete(id);
  }
}
