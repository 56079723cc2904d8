import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { PEEK, type Step, step } from '../../../core/limits/step.js';
import type { Rule, Rules } from '../../../core/rules/rules.js';
import { isSlower } from '../../../core/usage/lifetime.js';
import type { ClusterView } from '../../cluster/view.js';
import { MAIN, OVERRIDES } from '../../config/tables.js';
import type { Problem, ProblemSource } from '../../support/problem.js';
import type { SharedStore } from '../partition.js';

/** For this long after a change, another node may still charge under the old rule. */
const SPREAD_MS = 1000;
/** A node that comes to lead within this time does the work again, since the last leader may not have finished. */
const TAKEOVER_MS = 60_000;
const PEEKS_A_CALL = 256;

/**
 * A counter in Redis expires when its usage ends under the rule that last charged it. So when a rule comes to count
 * for longer, the leader peeks at each of its keys, which makes the script extend their expiry.
 */
export class ExpiryKeeper extends EventEmitter<{ slowed: [rule: Rule] }> implements ProblemSource {
  problems: readonly Problem[] = [];
  private known: Rules;
  /** The rules whose keys are to be gone through, and when the last of them changed. */
  private readonly slowed = new Set<string>();
  private changedAt = 0;
  private dueAt = 0;
  private working = false;

  constructor(
    private readonly view: ClusterView,
    private readonly redis: Pick<SharedStore, 'scan'>,
    private readonly log: Logger,
    private readonly apply: (steps: readonly Step[]) => Promise<void>,
  ) {
    super();
    this.known = view.rules;
    view.on('rules', (_, undo) => {
      const replaced = new Map(undo);
      const fieldsChanged = new Map(replaced.get(MAIN)).has('rules');
      const { known } = this;
      this.known = view.rules;
      for (const [name, rule] of view.rules.limits) {
        if (!isSlower(rule, known.limits.get(name) ?? rule, new Map(replaced.get(OVERRIDES + name)), fieldsChanged))
          continue;
        this.add(name);
        this.emit('slowed', rule);
      }
    });
  }

  /** A node with no etcd cannot know under which rules Redis's counters were charged. */
  start(): void {
    if (this.view.alone) for (const name of this.view.rules.limits.keys()) this.add(name);
  }

  tick(): void {
    const now = this.view.localClock.now();
    if (this.slowed.size === 0 || this.working || now < this.dueAt) return;
    if (this.view.leader === this.view.id) this.extend();
    else if (now - this.changedAt > TAKEOVER_MS) this.slowed.clear();
  }

  private add(name: string): void {
    this.slowed.add(name);
    this.changedAt = this.dueAt = this.view.localClock.now();
  }

  private async extend(): Promise<void> {
    const startedAt = this.view.localClock.now();
    this.working = true;
    try {
      for await (const ids of this.redis.scan()) {
        const steps = ids.flatMap((id) => this.peekAt(id));
        while (steps.length > 0) await this.apply(steps.splice(-PEEKS_A_CALL));
      }
      if (startedAt >= this.changedAt) this.dueAt = this.changedAt + SPREAD_MS;
      if (startedAt >= this.changedAt + SPREAD_MS) this.slowed.clear();
      this.problems = [];
    } catch (error) {
      const cause = (error as Error).message;
      if (this.problems.length === 0) this.log.warn({ cause }, 'cannot extend counters; will try again');
      const text = `Counters may expire before their changed rules say, since Redis refused to extend them: ${cause}`;
      this.problems = [{ kind: 'counter-expiry', text }];
      this.dueAt = this.view.localClock.now() + SPREAD_MS;
    }
    this.working = false;
  }

  private peekAt(id: string): Step[] {
    const colon = id.indexOf(':');
    const [name, key] = [id.slice(0, colon), id.slice(colon + 1)];
    const rule = colon > 0 && this.slowed.has(name) ? this.view.rules.limits.get(name) : undefined;
    return rule ? [step(rule.limitFor(key), key, PEEK, 0)] : [];
  }
}
