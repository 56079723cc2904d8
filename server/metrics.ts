import { Counter, Gauge, Registry } from 'prom-client';
import type { Usage } from '../proto/gen/weir/v1/limiter.js';

/** Labelled by rule and never by key, so that their number is the operator's to choose. */
export class Metrics {
  readonly registry = new Registry();
  private readonly decisions = this.counter(
    'weir_decisions_total',
    'Decisions, those that clients made locally included. Outcome shadowed: allowed, but a shadow rule would have refused.',
    ['rule', 'outcome'],
  );
  private readonly degraded = this.counter('weir_degraded_decisions_total', 'Decisions made without the store.', [
    'rule',
  ]);

  count({ rule, allowed, refused, shadowed, degraded }: Usage): void {
    this.decisions.inc({ rule, outcome: 'allowed' }, Math.max(0, allowed - shadowed));
    this.decisions.inc({ rule, outcome: 'refused' }, refused);
    if (shadowed > 0) this.decisions.inc({ rule, outcome: 'shadowed' }, shadowed);
    this.degraded.inc({ rule }, degraded);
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

  private counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }
}
