import type { Logger } from 'pino';
import type { Outcomes, Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { GetStatsRequest, GetStatsResponse } from '../../proto/gen/weir/v1/stats.js';
import { steadyNow } from '../../runtime/clock.js';
import { listBreakers } from '../breakers/list.js';
import type { Engine } from '../engine/engine.js';
import type { Observer, Work } from '../support/observer.js';
import { breakerStats, Transitions } from './breakers.js';
import { keyCounts } from './key-counts.js';
import type { Metrics } from './metrics.js';
import { RefusalLog } from './refusal-log.js';
import { BY_CALLS, BY_REFUSALS, BY_SHADOWED, KeySketch } from './sketch.js';
import { scopeOf, Traffic } from './traffic.js';

/** Takes what a node sees to its metrics, its statistics and its log. */
export class Monitor implements Observer {
  readonly traffic: Traffic = new Traffic();
  private readonly busiest = new KeySketch(BY_CALLS);
  private readonly mostRefused = new KeySketch(BY_REFUSALS);
  private readonly mostShadowed = new KeySketch(BY_SHADOWED);
  private readonly transitions = new Transitions();
  private readonly startedAt = steadyNow();
  private readonly refusals: RefusalLog;
  private onUsage: ((usage: Usage) => void) | undefined;

  constructor(
    private readonly metrics: Metrics,
    private readonly log: Logger,
  ) {
    this.refusals = new RefusalLog(log);
  }

  watch({ view, breakerStates, bans }: Engine, onUsage?: (usage: Usage) => void): void {
    const { metrics, log } = this;
    this.onUsage = onUsage;
    metrics.follow(view.rules);
    metrics.breakerStates(() => listBreakers(view.rules, breakerStates).breakers);
    view.on('rules', () => metrics.follow(view.rules));
    // Every node hears of a change. Only the one that made it counts and logs it, so that nodes' counts add up.
    breakerStates.on('change', (record, ours, before) => {
      this.transitions.add(record, before, Math.floor(view.clock.at(this.startedAt)));
      if (!ours) return;
      const { name, key, state } = record;
      metrics.countTransition(name, state.name);
      log.info({ breaker: name, key, state: state.name }, 'breaker changed');
    });
    bans.on('change', (record, ours) => {
      if (!ours || 'paused' in record) return;
      const { rule, key, lifted } = record;
      if (!lifted) metrics.countBan(rule);
      log.info({ rule, key }, lifted ? 'ban lifted' : 'key banned');
    });
    bans.pauses.on('change', ({ rule, key, lifted }, ours, before) => {
      // Each worker that meets one refusal may lengthen the pause a little.
      const lengthened = !lifted && before !== undefined && bans.pauses.describe(before).leftMs > 0;
      if (ours && !lengthened) log.info({ rule, key }, lifted ? 'pause lifted' : 'key paused');
    });
  }

  usage(usage: Usage): void {
    const now = steadyNow();
    const { rule, ageMs = 0, spanMs = 0 } = usage;
    this.metrics.count(usage);
    this.traffic.add(usage, now);
    this.onUsage?.(usage);
    this.refusals.add(usage, now);
    const keys = keyCounts(usage);
    for (const sketch of [this.busiest, this.mostRefused, this.mostShadowed]) {
      for (const counts of keys) sketch.add(rule, counts, now, ageMs + spanMs / 2);
    }
  }

  outcomes(outcomes: Outcomes): void {
    this.metrics.countOutcomes(outcomes);
  }

  timed<T>(kind: Work, work: () => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    const result = work();
    const note = (): void => this.metrics.time(kind, performance.now() - startedAt);
    result.then(note, note);
    return result;
  }

  /** This node's part. The request has its defaults filled in. */
  stats(engine: Engine, { seconds, rules, keys, rule, patterns }: GetStatsRequest): GetStatsResponse {
    const now = steadyNow();
    const scope = scopeOf(patterns);
    const busiestKeys = this.busiest.top(keys, rule, now, scope);
    const mostRefusedKeys = this.mostRefused.top(keys, rule, now, scope);
    const mostShadowedKeys = this.mostShadowed.top(keys, rule, now, scope);
    // Those sketches miss what a key was allowed before it was first refused.
    for (const refused of [...mostRefusedKeys, ...mostShadowedKeys]) {
      const busy = busiestKeys.find((each) => each.key === refused.key && each.rule === refused.rule);
      refused.allowedPerSecond = Math.max(refused.allowedPerSecond, busy?.allowedPerSecond ?? 0);
    }
    return {
      ...this.traffic.read(seconds, rules, rule, now, scope),
      busiestKeys,
      mostRefusedKeys,
      mostShadowedKeys,
      breakers: breakerStats(engine, now, scope),
      transitions: this.transitions.recent.filter(({ breaker }) => scope?.(breaker!.name) ?? true),
      nodes: 1,
      silentNodes: [],
    };
  }
}
