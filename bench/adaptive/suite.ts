import { setTimeout as sleep } from 'node:timers/promises';
import { WeirError } from '../../client/index.js';
import { Stage } from '../../test/rig/stage.js';
import { percent, percentile, type Row } from '../rows.js';

const WORKERS = 40;
const WORK_MS = 20;
const OVERLOAD = 3;
const RUN_MS = 30_000;

/** Serves `workers` calls at once, and queues the rest without bound. */
class Dependency {
  workers: number = WORKERS;
  private busy = 0;
  private readonly waiting: (() => void)[] = [];

  call(): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.push(resolve);
      this.work();
    });
  }

  private work(): void {
    while (this.busy < this.workers && this.waiting.length > 0) {
      const answer = this.waiting.shift()!;
      this.busy++;
      setTimeout(() => {
        this.busy--;
        answer();
        this.work();
      }, WORK_MS);
    }
  }
}

/** Starts calls at a steady rate, however slowly they end. Resolves to the number that ended in time. */
async function offer(perMs: number, ms: number, call: () => Promise<unknown>, latencies: number[]): Promise<number> {
  const before = latencies.length;
  const start = performance.now();
  for (let sent = 0; performance.now() - start < ms; await sleep(1)) {
    for (const now = performance.now(); sent < (now - start) * perMs; sent++) {
      call().then(
        () => latencies.push(performance.now() - now),
        (error) => {
          if (!(error instanceof WeirError && error.code === 'bulkhead-full')) throw error;
        },
      );
    }
  }
  return latencies.length - before;
}

export async function* adaptive(): AsyncIterable<Row> {
  const stage = new Stage();
  try {
    const node = await stage.node({ rules: { breakers: { dependency: { adaptive: true } } } });
    const weir = await stage.client(node.address);
    const dependency = new Dependency();
    // Without Weir, so that the limit meets the overload knowing nothing.
    const unloaded: number[] = [];
    await offer(WORKERS / WORK_MS / 4, 1000, () => dependency.call(), unloaded);
    const unloadedMs = percentile(unloaded, 50);

    const latencies: number[] = [];
    const call = (): Promise<void> => weir.protect('dependency', () => dependency.call());
    const served: number[] = [];
    for (const workers of [WORKERS, WORKERS / 2]) {
      dependency.workers = workers;
      const ended = await offer((OVERLOAD * WORKERS) / WORK_MS, RUN_MS / 2, call, latencies);
      served.push(ended / ((workers * RUN_MS) / 2 / WORK_MS));
    }
    const p99 = percentile(latencies, 99);
    yield {
      what: 'Adaptive limit at 3× overload: capacity served, before and after it is halved',
      measured: served.map((part) => percent(part, 1)).join(', '),
      target: 'at least 90%',
      met: Math.min(...served) >= 0.9,
    };
    yield {
      what: 'The same, from a cold start: p99 over the unloaded latency',
      measured: `${(p99 / unloadedMs).toFixed(2)}× (${p99.toFixed(1)} ms, ${unloadedMs.toFixed(1)} ms)`,
      target: 'within 3×',
      met: p99 <= 3 * unloadedMs,
    };
  } finally {
    await stage.close();
  }
}
