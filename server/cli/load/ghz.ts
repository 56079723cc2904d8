// ghz's JSON report, and posting it to ghz-web. Times are whole nanoseconds, but a histogram's marks are seconds.
import { availableParallelism } from 'node:os';
import { status } from '@grpc/grpc-js';
import { type Target, TIMEOUT_MS } from './callers.js';
import type { Results } from './results.js';
import type { Load } from './run.js';

const PERCENTAGES = [10, 25, 50, 75, 90, 95, 99];
const BUCKETS = 10;
const POST_MS = 30_000;

export interface Run {
  readonly name: string;
  readonly target: Target;
  readonly load: Load;
  readonly connections: number;
  readonly results: Results;
  readonly elapsedMs: number;
  readonly cancelled: boolean;
}

/** As Go spells it. */
function statusName(code: number | undefined): string {
  if (code === status.CANCELLED) return 'Canceled';
  const name = status[code ?? status.UNKNOWN] ?? 'UNKNOWN';
  return name.toLowerCase().replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase());
}

function latenciesOf(results: Results): object {
  const { latencies } = results;
  const { count, min, max, mean } = latencies;
  if (count === 0) return { average: 0, fastest: 0, slowest: 0, latencyDistribution: [], histogram: [] };
  const marks = Array.from({ length: BUCKETS + 1 }, (_, i) => min + ((max - min) * i) / BUCKETS);
  const totals = marks.map((mark) => results.within(mark));
  return {
    average: Math.round(mean),
    fastest: min,
    slowest: max,
    latencyDistribution: PERCENTAGES.map((percentage) => ({ percentage, latency: latencies.percentile(percentage) })),
    histogram: marks.map((mark, i) => {
      const inBucket = totals[i]! - (totals[i - 1] ?? 0);
      return { mark: mark / 1e9, count: inBucket, frequency: inBucket / count };
    }),
  };
}

export function ghzReport({ name, target, load, connections, results, elapsedMs, cancelled }: Run): object {
  const { calls, allowed, refused, degraded, failed } = results;
  const finite = (value: number): number | undefined => (Number.isFinite(value) ? Math.round(value) : undefined);
  const codes = [...results.codes].map(([code, count]) => [statusName(code), count]);
  return {
    name,
    date: new Date().toISOString(),
    endReason: cancelled ? 'cancel' : calls < load.calls ? 'timeout' : 'normal',
    options: {
      name,
      call: `weir.v1.LimiterService.${target.via === 'sdk' ? 'Sync' : 'Acquire'}`,
      host: target.addresses.join(),
      insecure: !target.credentials.tls,
      rps: finite(load.rate),
      total: finite(load.calls),
      duration: finite(load.durationMs * 1e6),
      timeout: target.via === 'grpc' ? TIMEOUT_MS * 1e6 : undefined,
      concurrency: load.concurrency,
      connections,
      data: { rule: target.rule, cost: target.cost, keys: load.keys, keyPrefix: load.keyPrefix },
      CPUs: availableParallelism(),
    },
    count: calls,
    total: Math.round(elapsedMs * 1e6),
    rps: (calls * 1000) / elapsedMs,
    ...latenciesOf(results),
    errorDistribution: Object.fromEntries(results.causes),
    statusCodeDistribution: Object.fromEntries(calls > failed ? [['OK', calls - failed], ...codes] : codes),
    // ghz lists every call here, which has no bound.
    details: [],
    tags: { via: target.via, allowed: `${allowed}`, refused: `${refused}`, degraded: `${degraded}` },
  };
}

/** Without a project, ghz-web makes one. Resolves to the ids that it gave. */
export async function postReport(
  report: object,
  base: URL,
  project: number | undefined,
): Promise<{ project: number; report: number }> {
  const path = project === undefined ? 'api/ingest/' : `api/projects/${project}/ingest/`;
  const url = new URL(base.pathname.replace(/\/*$/, `/${path}`), base);
  try {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(report),
      signal: AbortSignal.timeout(POST_MS),
    });
    if (response.status !== 201) {
      throw new Error(`it answered ${response.status} ${JSON.stringify((await response.text()).trim().slice(0, 200))}`);
    }
    const made = (await response.json()) as Record<'project' | 'report', { id: number }>;
    return { project: Number(made.project.id), report: Number(made.report.id) };
  } catch (error) {
    const { message, cause } = error as Error & { cause?: Error };
    throw new Error(`cannot post the report to ${url}: ${cause?.message || message}`);
  }
}
