import { MAX_WAIT_MS } from '../../core/input.js';
import type { RetrySpec } from '../../core/rules/rules.js';
import { parseDuration } from '../../core/text/duration.js';
import { parsePercent } from '../../core/text/percent.js';
import type { Clock } from '../../runtime/clock.js';

/** The budget looks back on one to two of these. */
const PERIOD_MS = 5000;
/** Retries that the budget allows however few the calls are. */
const FLOOR = 10;

/** When one dependency's failed calls are tried again. */
export class Retries {
  private attempts = 1;
  private backoffMs = 0;
  private maxBackoffMs = 0;
  private share = 0;
  private current = { calls: 0, retries: 0 };
  private previous = { calls: 0, retries: 0 };
  private period = 0;

  constructor(private readonly clock: Clock) {}

  change(spec: RetrySpec | undefined): void {
    this.attempts = spec ? (spec.attempts ?? 3) : 1;
    this.backoffMs = parseDuration(spec?.backoff ?? '100ms');
    const maxBackoffMs = spec?.maxBackoff ? parseDuration(spec.maxBackoff) : Math.max(10_000, this.backoffMs);
    this.maxBackoffMs = Math.min(maxBackoffMs, MAX_WAIT_MS);
    this.share = parsePercent(spec?.budget ?? '20%');
  }

  countCall(): void {
    if (this.attempts === 1) return;
    this.advance();
    this.current.calls++;
  }

  /** Spends a retry and gives the wait before it. Undefined if `attempt` was the last, or the budget is spent. */
  take(attempt: number): number | undefined {
    if (attempt >= this.attempts) return undefined;
    this.advance();
    const { current, previous } = this;
    const budget = Math.max(FLOOR, this.share * (current.calls + previous.calls));
    if (current.retries + previous.retries + 1 > budget) return undefined;
    current.retries++;
    return (Math.min(this.maxBackoffMs, this.backoffMs * 2 ** (attempt - 1)) * (1 + this.clock.random())) / 2;
  }

  private advance(): void {
    const period = Math.floor(this.clock.now() / PERIOD_MS);
    if (period === this.period) return;
    this.previous = period === this.period + 1 ? this.current : { calls: 0, retries: 0 };
    this.current = { calls: 0, retries: 0 };
    this.period = period;
  }
}
