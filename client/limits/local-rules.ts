import { MAX_BATCH } from '../../core/input.js';
import { ROUND_MS } from '../../core/leases/terms.js';
import type { Decision } from '../../core/limits/decision.js';
import type { OnFailure } from '../../core/limits/limit.js';
import { missingRule } from '../../core/rules/missing.js';
import { Rule, type Rules, type RulesDocument } from '../../core/rules/rules.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { HeldUsage } from './held-usage.js';
import { withinRoom } from './key-sample.js';
import { LocalRule } from './local-rule.js';
import { UsageCounter } from './usage-counter.js';

const SECOND_MS = 1000;

/** The rules as one process has them, and the counts that they have to report. */
export class LocalRules {
  private readonly byName = new Map<string, LocalRule>();
  /** For the policies whose `deny` lists have refused someone. */
  private readonly byPolicy = new Map<string, UsageCounter>();
  private readonly active = new Set<UsageCounter>();
  /** Those that have reported, and still know of keys. */
  private readonly fading = new Set<UsageCounter>();
  private fadedAt = Number.NEGATIVE_INFINITY;
  private readonly held = new HeldUsage();
  /** Set by an outage: when the counts that are not yet in `held` began. */
  private heldSince: number | undefined;
  private document: RulesDocument = {};
  /** Most calls name the same rule as the one before. */
  private lastName = '';
  private last: LocalRule | undefined;

  /** Until the cluster's rules arrive, any rule name is taken and decided by `beforeContact`. */
  constructor(
    private beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {}

  get hasUsage(): boolean {
    return this.active.size > 0 || !this.held.empty;
  }

  /** Calls `changed` for each rule that was here before, with what it is now. */
  set({ document, limits }: Rules, final: boolean, changed: (local: LocalRule, rule: Rule | undefined) => void): void {
    if (final) this.beforeContact = undefined;
    this.document = document;
    [this.lastName, this.last] = ['', undefined];
    for (const [name, local] of this.byName) {
      const rule = limits.get(name);
      if (rule) local.rule = rule;
      else this.byName.delete(name);
      changed(local, rule);
    }
    for (const name of this.byPolicy.keys()) if (!document.policies?.[name]) this.byPolicy.delete(name);
    for (const [name, rule] of limits) {
      if (!this.byName.has(name)) this.byName.set(name, new LocalRule(rule, this.active, this.clock));
    }
  }

  get(name: string): LocalRule | undefined {
    if (name !== this.lastName) {
      this.last = this.byName.get(name);
      this.lastName = name;
    }
    return this.last;
  }

  /** For a name that `get` lacks. Throws once the cluster's rules are known. */
  standIn(name: string): LocalRule {
    if (this.beforeContact === undefined || typeof name !== 'string') throw missingRule(this.document, name);
    const onFailure = this.beforeContact === 'deny' ? 'deny' : 'allow';
    // The real period is unknown, and what is admitted is kept for that long to be written back.
    return new LocalRule(
      new Rule(name, { limit: Number.MAX_SAFE_INTEGER, per: '1y', onFailure }),
      new Set(),
      this.clock,
    );
  }

  /** A refused request counts only for the checks that refused it. In a total over rules it counts once. */
  count(decision: Decision): void {
    const { allowed, checks } = decision;
    if (checks === undefined) {
      this.get(decision.rule)?.count(decision);
      return;
    }
    let [counted, shadowed, degraded] = [false, false, false];
    for (const check of checks) {
      const local = check.allowed === allowed ? this.get(check.rule) : undefined;
      if (local === undefined) continue;
      const isShadowed = check.reason === 'shadow';
      local.count(check);
      if (counted) local.countDuplicate(allowed, shadowed && isShadowed, degraded && check.degraded);
      counted = true;
      shadowed ||= isShadowed;
      degraded ||= check.degraded;
    }
  }

  /** Takes a counted decision out of the total, since another decision stands for its request. */
  discount(decision: Decision): void {
    const { allowed, rule, reason, degraded } =
      decision.checks?.find((each) => each.allowed === decision.allowed) ?? decision;
    this.get(rule)?.countDuplicate(allowed, reason === 'shadow', degraded);
  }

  /** For a request that met no limit: by the limit that led to its ban, or by the policy that denied it. */
  countBlocked(name: string, key: string): void {
    const known = this.get(name) ?? this.byPolicy.get(name);
    const counter = known ?? new UsageCounter(name, this.active, this.clock);
    if (!known) this.byPolicy.set(name, counter);
    counter.countRefused(key);
  }

  /** Call once a round. While the cluster is `down`, each second's counts are set aside with their time. */
  tick(now: number, down: boolean): void {
    if (down) {
      this.heldSince ??= now - ROUND_MS;
      if (now - this.heldSince >= SECOND_MS) this.hold(now);
    } else {
      this.endOutage();
    }
    if (now - this.fadedAt < SECOND_MS) return;
    this.fadedAt = now;
    for (const counter of this.fading) {
      counter.keys.fade();
      if (counter.keys.size === 0) this.fading.delete(counter);
    }
  }

  /** As much as one report holds. */
  takeUsage(): Usage[] {
    this.endOutage();
    const usage = this.takeCounts(MAX_BATCH);
    if (!this.held.empty) usage.push(...this.held.take(MAX_BATCH - usage.length, this.clock.now()));
    return withinRoom(usage);
  }

  private endOutage(): void {
    if (this.heldSince !== undefined) this.hold(this.clock.now());
    this.heldSince = undefined;
  }

  private hold(now: number): void {
    this.held.add(this.takeCounts(Number.POSITIVE_INFINITY), this.heldSince!, now);
    this.heldSince = now;
  }

  private takeCounts(most: number): Usage[] {
    return [...this.active].slice(0, most).map((counter) => {
      this.fading.add(counter);
      return counter.takeUsage();
    });
  }
}
