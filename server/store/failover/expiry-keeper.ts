import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { counterId, PEEK, type Step, step } from '../../../core/limits/step.js';
import type { Rule, Rules } from '../../../core/rules/rules.js';
import { isSlower, slowerKeys } from '../../../core/usage/lifetime.js';
import type { ClusterView } from '../../cluster/view.js';
import { MAIN, OVERRIDES } from '../../config/tables.js';
import type { Problem, ProblemSource } from '../../support/problem.js';
import type { SharedStore } from '../partition.js';
import { causeOf } from '../redis/cause.js';

/** For this long after a change, another node may still charge under the old rule. */
const SPREAD_MS = 1000;
/** A node that comes to lead within this time does the work again, since the last leader may not have finished. */
const TAKEOVER_MS = 60_000;
const PEEKS_A_CALL = 256;

/**
 * A counter in Redis expires when its usage ends under the rule that last charged it. So when a rule comes to count
 * for longer, the leader peeks at each of its keys, which makes the script extend their expiry. For an
 * override it peeks at that key alone.
 */
export class ExpiryKeeper
  extends EventEmitter<{ slowed: [rule: Rule, keys: string[] | undefined] }>
  implements ProblemSource
{
  problems: readonly Problem[] = [];
  private known: Rules;
  /** The rules whose keys are to be gone through, and when the last of them changed. */
  private readonly slowed = new Set<string>();
  private changedAt = 0;
  /** Single counters, each with the time of its override's change. */
  private readonly slowedKeys = new Map<string, number>();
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
        const before = known.limits.get(name) ?? rule;
        if (isSlower(rule, before, fieldsChanged)) {
          this.add(name);
          this.emit('slowed', rule, undefined);
        } else {
          this.addKeys(rule, slowerKeys(rule, before, replaced.get(OVERRIDES + name) ?? []));
        }
      }
    });
  }

  /** A node with no etcd cannot know under which rules Redis's counters were charged. */
  start(): void {
    if (this.view.alone) for (const name of this.view.rules.limits.keys()) this.add(name);
  }

  tick(): void {
    const now = this.view.localClock.now();
    if (this.slowed.size + this.slowedKeys.size === 0 || this.working || now < this.dueAt) return;
    if (this.view.leader === this.view.id) this.extend();
    else this.forget(now - TAKEOVER_MS);
  }

  /** Drops the changes that were made by `time`. */
  private forget(time: number): void {
    if (this.changedAt <= time) this.slowed.clear();
    for (const [id, changedAt] of this.slowedKeys) {
      if (changedAt > time) break;
      this.slowedKeys.delete(id);
    }
  }

  private addKeys(rule: Rule, keys: string[]): void {
    if (keys.length === 0) return;
    this.dueAt = this.view.localClock.now();
    for (const id of keys.map((key) => counterId(rule.base.rule, key))) {
      // So that the map stays in the order of time.
      this.slowedKeys.delete(id);
      this.slowedKeys.set(id, this.dueAt);
    }
    this.emit('slowed', rule, keys);
  }

  private add(name: string): void {
    this.slowed.add(name);
    this.changedAt = this.dueAt = this.view.localClock.now();
  }

  private async extend(): Promise<void> {
    const startedAt = this.view.localClock.now();
    this.working = true;
    // A change that comes meanwhile brings this forward.
    this.dueAt = startedAt + SPREAD_MS;
    try {
      await this.peekAt([...this.slowedKeys.keys()]);
      if (this.slowed.size > 0) for await (const ids of this.redis.scan()) await this.peekAt(ids, this.slowed);
      this.forget(startedAt - SPREAD_MS);
      this.problems = [];
    } catch (error) {
      const cause = causeOf(error as Error);
      if (this.problems.length === 0) this.log.warn({ cause }, 'cannot extend counters; will try again');
      const text = `Counters may expire before their changed rules say, since Redis refused to extend them: ${cause}`;
      this.problems = [{ kind: 'counter-expiry', text }];
      this.dueAt = this.view.localClock.now() + SPREAD_MS;
    }
    this.working = false;
  }

  /** With `names`, only at the counters of those rules. */
  private async peekAt(ids: readonly string[], names?: ReadonlySet<string>): Promise<void> {
    for (let from = 0; from < ids.length; from += PEEKS_A_CALL) {
      const steps = ids.slice(from, from + PEEKS_A_CALL).flatMap((id) => {
        const colon = id.indexOf(':');
        const [name, key] = [id.slice(0, colon), id.slice(colon + 1)];
        const rule = colon > 0 && (names?.has(name) ?? true) ? this.view.rules.limits.get(name) : undefined;
        return rule ? [step(rule.limitFor(key), key, PEEK, 0)] : [];
      });
      if (steps.length > 0) await this.apply(steps);
    }
  }
}
