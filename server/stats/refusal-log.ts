import type { Logger } from 'pino';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';

const PERIOD_MS = 10_000;
const LINES_A_PERIOD = 20;
/** So that a flood on one rule leaves room for the others. */
const LINES_A_RULE = 5;

/** Logs a few of the refused keys, each at most once a period. */
export class RefusalLog {
  private readonly logged = new Map<string, Set<string>>();
  private lines = 0;
  private endsAt = 0;

  constructor(private readonly log: Logger) {}

  add({ rule, refusedKeys }: Usage, now: number): void {
    if (refusedKeys.length === 0) return;
    if (now >= this.endsAt) {
      this.endsAt = now + PERIOD_MS;
      this.lines = 0;
      this.logged.clear();
    }
    const keys = this.logged.get(rule) ?? new Set();
    for (const key of refusedKeys) {
      if (this.lines >= LINES_A_PERIOD || keys.size >= LINES_A_RULE) return;
      if (keys.has(key)) continue;
      this.logged.set(rule, keys.add(key));
      this.lines++;
      this.log.info({ rule, key }, 'refused');
    }
  }
}
