import type { Logger } from 'pino';
import { isBucket, type Limit } from '../../core/limit.js';
import type { Rule, Rules } from '../../core/rules.js';
import { PEEK, type Step, step } from '../../core/step.js';
import type { ClusterView } from '../coordination/view.js';
import type { Problem, ProblemSource } from '../health/problem.js';
import type { SharedStore } from './partition.js';

/** For this long after a change, another node may still charge under the old rule. */
const SPREAD_MS = 1000;
/** A node that comes to lead within this time does the work again, since the last leader may not have finished. */
const TAKEOVER_MS = 60_000;
const PEEKS_A_CALL = 256;

/** Whether usage may count for longer under `after`. */
function outlasts(after: Limit, before: Limit): boolean {
  if (after.algorithm !== before.algorithm || after.warmUpMs > before.warmUpMs) return true;
  if (isBucket(after.algorithm)) return after.limit / after.perMs < before.limit / before.perMs;
  return after.algorithm === 'fixed-window' ? after.perMs !== before.perMs : after.perMs > before.perMs;
}

function isSlower(after: Rule, before: Rule): boolean {
  const keys = [...after.overrides.keys(), ...before.overrides.keys()];
  return outlasts(after.base, before.base) || keys.some((key) => outlasts(after.limitFor(key), before.limitFor(key)));
}

/**
 * A counter in Redis expires when its usage ends under the rule that last charged it. So when a rule comes to count
 * for longer, the leader peeks at each of its keys, which makes the script extend their expiry.
 */
export class ExpiryKeeper implements ProblemSource {
  problems: readonly Problem[] = [];
  private known: Rules;
  /** When each such rule changed, and when its keys may next be gone through. */
  private readonly slowed = new Map<string, { changedAt: number; dueAt: number }>();
  private working = false;

  constructor(
    private readonly view: ClusterView,
    private readonly redis: Pick<SharedStore, 'scan'>,
    private readonly log: Logger,
    private readonly apply: (steps: readonly Step[]) => Promise<void>,
  ) {
    this.known = view.rules;
    view.on('rules', () => this.compare());
  }

  tick(): void {
    const now = performance.now();
    for (const [name, change] of this.slowed) {
      if (this.working || now < change.dueAt) continue;
      if (this.view.leader === this.view.id) this.extend(name, change);
      else if (now - change.changedAt > TAKEOVER_MS) this.slowed.delete(name);
    }
  }

  private compare(): void {
    const now = performance.now();
    for (const [name, rule] of this.view.rules.limits) {
      const before = this.known.limits.get(name);
      if (before && isSlower(rule, before)) this.slowed.set(name, { changedAt: now, dueAt: now });
    }
    this.known = this.view.rules;
  }

  private async extend(name: string, change: { changedAt: number; dueAt: number }): Promise<void> {
    const startedAt = performance.now();
    this.working = true;
    try {
      for await (const keys of this.redis.scan(name)) {
        const rule = this.view.rules.limits.get(name);
        while (rule && keys.length > 0) {
          await this.apply(keys.splice(-PEEKS_A_CALL).map((key) => step(rule.limitFor(key), key, PEEK, 0)));
        }
      }
      change.dueAt = change.changedAt + SPREAD_MS;
      if (startedAt >= change.dueAt && this.slowed.get(name) === change) this.slowed.delete(name);
      this.problems = [];
    } catch (error) {
      const cause = (error as Error).message;
      if (this.problems.length === 0) this.log.warn({ rule: name, cause }, 'cannot extend counters; will try again');
      const text = `The counters of ${name} may expire before their changed rule says, since Redis refused: ${cause}`;
      this.problems = [{ kind: 'counter-expiry', text }];
      change.dueAt = performance.now() + SPREAD_MS;
    }
    this.working = false;
  }
}
