import { sum } from '../../bench/rows.js';
import { startWorker, type Worker } from '../../bench/worker.js';
import type { ConnectOptions } from '../../client/index.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { steadyNow } from '../../runtime/clock.js';
import type * as callers from './callers.js';

const PROCESSES = 2;

export const RULES = {
  limits: {
    leased: { limit: 1000, per: '1s', burst: 200 },
    window: { limit: 100, per: '1s' },
    exact: { limit: 50, per: '1s', burst: 50, mode: 'exact' },
    roomy: { limit: 1_000_000, per: '1s' },
  },
} as const satisfies RulesDocument;

/** For each of six clients: three times each limit, one of them in a request of two checks. */
export function flowsOn(key: string): callers.Flow[] {
  const check = (rule: keyof typeof RULES.limits): { rule: string; key: string } => ({ rule, key });
  return [
    { checks: [check('leased')], rate: 500 },
    { checks: [check('window')], rate: 50 },
    { checks: [check('exact'), check('roomy')], rate: 25 },
  ];
}

/** What all clients heard on one flow, in order of time. */
export interface Traffic extends callers.Heard {
  readonly flow: callers.Flow;
  readonly startedAt: number;
  readonly endedAt: number;
}

/** Client processes, which stay connected from one fault to the next. */
export class Load {
  private constructor(private readonly workers: readonly Worker<typeof callers>[]) {}

  /** One client for each target. */
  static async open(targets: readonly string[], options: ConnectOptions = {}): Promise<Load> {
    const module = new URL('callers.js', import.meta.url);
    const workers = Array.from({ length: Math.min(PROCESSES, targets.length) }, () =>
      startWorker<typeof callers>(module),
    );
    const own = (w: number): string[] => targets.filter((_, i) => i % workers.length === w);
    await Promise.all(workers.map((worker, w) => worker.run('open', own(w), options)));
    return new Load(workers);
  }

  /** Offers the flows for as long as `fault` runs. */
  async during(flows: readonly callers.Flow[], fault: () => Promise<unknown>): Promise<Traffic[]> {
    const startedAt = steadyNow();
    await Promise.all(this.workers.map((worker) => worker.run('start', flows)));
    await fault();
    const heard = await Promise.all(this.workers.map((worker) => worker.run('stop')));
    const endedAt = steadyNow();
    return flows.map((flow, i) => {
      const parts = heard.map((each) => each[i]!);
      const times = (kind: 'exact' | 'loose' | 'degraded'): number[] =>
        parts.flatMap((part) => part[kind]).sort((a, b) => a - b);
      return {
        flow,
        startedAt,
        endedAt,
        calls: sum(parts.map((part) => part.calls)),
        exact: times('exact'),
        loose: times('loose'),
        degraded: times('degraded'),
        errors: parts.flatMap((part) => part.errors),
        slowestMs: Math.max(...parts.map((part) => part.slowestMs)),
      };
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.stop()));
  }
}
