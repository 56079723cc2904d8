import { Counter, collectDefaultMetrics, Gauge, Histogram, type Metric, Registry } from 'prom-client';
import type { Rules } from '../../core/rules/rules.js';
import type { BreakerState, Outcomes, Usage } from '../../proto/gen/weir/v1/limiter.js';
import { KINDS } from '../health/problems.js';
import type { Work } from '../support/observer.js';
import type { Problem } from '../support/problem.js';

const STATES = ['closed', 'open', 'half-open', 'forced-open', 'forced-closed'];
const SECONDS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1];
const OUTCOMES = ['allowed', 'refused', 'shadowed'];
const TIMES_AT_ONCE = 128;

/** Its collectors cannot be stopped, so all the nodes of a process share one. */
let ofProcess: Registry | undefined;

/** A counter by rule or breaker, and perhaps by one more label. Counting builds no labels; a scrape does. */
class Family {
  private readonly rows = new Map<string, number[]>();

  constructor(
    registry: Registry,
    name: string,
    help: string,
    by: string,
    label?: string,
    private readonly values: readonly string[] = [''],
  ) {
    const collect = (): void => {
      counter.reset();
      for (const [owner, row] of this.rows) {
        for (const [i, count] of row.entries())
          counter.inc({ [by]: owner, ...(label && { [label]: values[i] }) }, count);
      }
    };
    const labelNames = label ? [by, label] : [by];
    const counter: Counter = new Counter({ name, help, labelNames, registers: [registry], collect });
  }

  /** One count for each of the label's values. */
  add(owner: string, ...counts: number[]): void {
    const row = this.rows.get(owner) ?? this.values.map(() => 0);
    this.rows.set(owner, row);
    for (let i = 0; i < counts.length; i++) row[i]! += counts[i]!;
  }

  keepOnly(owners: { has(owner: string): boolean }): void {
    for (const owner of this.rows.keys()) if (!owners.has(owner)) this.rows.delete(owner);
  }

  /** As `keepOnly`, and starts the others at 0, without which Prometheus would miss a first event. */
  keepAll(owners: ReadonlyMap<string, unknown>): void {
    this.keepOnly(owners);
    for (const owner of owners.keys()) this.add(owner);
  }
}

/** Labelled by rule and never by key, so that their number is the operator's to choose. */
export class Metrics {
  readonly registry = new Registry();
  private readonly decisions = new Family(
    this.registry,
    'weir_decisions_total',
    'Decisions, those that clients made locally included. Outcome shadowed: allowed, but a shadow rule would have refused.',
    'rule',
    'outcome',
    OUTCOMES,
  );
  private readonly late = new Family(
    this.registry,
    'weir_late_decisions_total',
    'The part of weir_decisions_total that clients reported after an outage. Subtract it for the present rate.',
    'rule',
    'outcome',
    OUTCOMES,
  );
  private readonly decided = new Family(
    this.registry,
    'weir_decided_requests_total',
    'Requests that were allowed or refused. One under several limits counts once.',
    'outcome',
  );
  private readonly degraded = this.byRule('weir_degraded_decisions_total', 'Decisions made without the store.');
  private readonly leased = this.byRule('weir_leased_decisions_total', 'Checks that were paid from a lease.');
  private readonly bans = this.byRule('weir_bans_total', 'Bans that this node began.');
  private readonly calls = new Family(
    this.registry,
    'weir_breaker_calls_total',
    'Calls through the breakers that this node judges.',
    'breaker',
    'outcome',
    ['success', 'failure', 'refused'],
  );
  private readonly transitions = new Family(
    this.registry,
    'weir_breaker_transitions_total',
    'Changes of state that this node made.',
    'breaker',
    'to',
    STATES,
  );
  private readonly requests = this.histogram('weir_request_duration_seconds', 'Time to decide a batch or a call.', [
    'kind',
  ]);
  private readonly store = this.histogram('weir_store_duration_seconds', 'Time of a call to Redis.', []);
  /** Times wait here, since a histogram takes many in a row much faster than one with each message. */
  private readonly times: Record<Work, number[]> = { batch: [], call: [], store: [] };

  count({ rule, allowed, refused, shadowed, degraded, leased, ageMs, duplicates }: Usage): void {
    const counts = [Math.max(0, allowed - shadowed), refused, shadowed];
    this.decisions.add(rule, ...counts);
    // Also with nothing to add, since Prometheus would miss the jump with which a series begins.
    this.late.add(rule, ...(ageMs === undefined ? [] : counts));
    this.decided.add('allowed', allowed - (duplicates?.allowed ?? 0));
    this.decided.add('refused', refused - (duplicates?.refused ?? 0));
    this.degraded.add(rule, degraded);
    this.leased.add(rule, leased);
  }

  countOutcomes({ breaker, successes, failures, refused }: Outcomes): void {
    this.calls.add(breaker!.name, successes, failures, refused);
  }

  countTransition(breaker: string, to: string): void {
    this.transitions.add(breaker, ...STATES.map((state) => Number(state === to)));
  }

  countBan(rule: string): void {
    this.bans.add(rule, 1);
  }

  time(kind: Work, ms: number): void {
    if (this.times[kind].push(ms / 1000) >= TIMES_AT_ONCE) this.observeTimes();
  }

  /** Drops the series of the rules that are gone. */
  follow(rules: Rules): void {
    const { breakers, bans } = rules;
    const counted = { has: (name: string): boolean => rules.counts(name) };
    for (const family of [this.decisions, this.late, this.degraded, this.leased]) family.keepOnly(counted);
    for (const family of [this.calls, this.transitions]) family.keepAll(breakers);
    this.bans.keepAll(bans);
  }

  breakerStates(read: () => readonly BreakerState[]): void {
    const collect = (): void => {
      gauge.reset();
      const all = read();
      for (const breaker of new Set(all.map((each) => each.breaker!.name))) {
        for (const state of STATES) gauge.set({ breaker, state }, 0);
      }
      for (const { breaker, state } of all) gauge.inc({ breaker: breaker!.name, state });
    };
    const help = "How many of a breaker's keys are in each state, in the whole fleet.";
    const labelNames = ['breaker', 'state'];
    const gauge: Gauge = new Gauge({ name: 'weir_breakers', help, labelNames, registers: [this.registry], collect });
  }

  problems(read: () => readonly Problem[]): void {
    const collect = (): void => {
      gauge.reset();
      for (const kind of KINDS) gauge.set({ kind }, 0);
      for (const { kind } of read()) gauge.set({ kind }, 1);
    };
    const help = '1 while this node knows of a problem of this kind. The command weir status describes it.';
    const labelNames = ['kind'];
    const gauge: Gauge = new Gauge({ name: 'weir_problems', help, labelNames, registers: [this.registry], collect });
  }

  /** A value that is read when Prometheus asks. */
  gauge(name: string, help: string, read: () => number | boolean): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      registers: [this.registry],
      collect: () => gauge.set(Number(read())),
    });
  }

  /** As `gauge`, for a count that only grows. */
  total(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      total.reset();
      total.inc(read());
    };
    const total: Counter = new Counter({ name, help, registers: [this.registry], collect });
  }

  /** Adds CPU, memory, garbage collection and event loop lag. */
  includeProcess(): void {
    if (ofProcess === undefined) {
      ofProcess = new Registry();
      collectDefaultMetrics({ register: ofProcess });
    }
    for (const { name } of ofProcess.getMetricsAsArray()) {
      // Gauges with a counter's suffix, which promtool refuses. Each has a twin without it.
      if (!/^nodejs_active_.*_total$/.test(name))
        this.registry.registerMetric(ofProcess.getSingleMetric(name) as Metric);
    }
  }

  private byRule(name: string, help: string): Family {
    return new Family(this.registry, name, help, 'rule');
  }

  private histogram(name: string, help: string, labelNames: string[]): Histogram {
    const collect = (): void => this.observeTimes();
    return new Histogram({ name, help, labelNames, buckets: SECONDS, registers: [this.registry], collect });
  }

  private observeTimes(): void {
    for (const seconds of this.times.store.splice(0)) this.store.observe(seconds);
    for (const kind of ['batch', 'call'] as const) {
      for (const seconds of this.times[kind].splice(0)) this.requests.observe({ kind }, seconds);
    }
  }
}
