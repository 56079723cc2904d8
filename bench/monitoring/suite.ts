import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { GetHistoryRequest } from '../../proto/gen/weir/v1/history.js';
import { GetStatsRequest } from '../../proto/gen/weir/v1/stats.js';
import { startRedis } from '../../test/rig/servers.js';
import { percent, type Row, sum, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as sides from './sides.js';

const PAIRS = Number(process.env.PAIRS ?? 48);
const WARM_UP_PAIRS = 4;
const SLICE_MS = 250;
/** Once in each second that monitoring is on. */
const PAIRS_A_SCRAPE: number = 1000 / SLICE_MS;
const PATHS = [
  ['leased key', 'leased', 1, 1],
  ['batched, 10,000 keys, 512 in flight', 'exact', 10_000, 512],
] as const;

/** Short slices alternate in the same processes, since two processes differ by more than what is measured here. */
async function* costOf(part: 'monitor' | 'keepHistory', name: string): AsyncIterable<Row> {
  const redis = await startRedis();
  for (const [what, rule, keys, inFlight] of PATHS) {
    const node = startWorker<typeof sides>(new URL('sides.js', import.meta.url));
    const client = startWorker<typeof sides>(new URL('sides.js', import.meta.url));
    const { address, http } = await node.run('serve', redis.url);
    await client.run('join', address);
    const admin = new AdminServiceClient(address, credentials.createInsecure());
    // A node writes its history a fifth as often as this, and a dashboard reads it less often still.
    const look = (): Promise<unknown> =>
      part === 'keepHistory'
        ? node.run('saveHistory').then(() => promisify(admin.getHistory).call(admin, GetHistoryRequest.create()))
        : Promise.all([
            fetch(`http://${http}/metrics`).then((response) => response.text()),
            promisify(admin.getStats).call(admin, GetStatsRequest.create()),
          ]);
    const pairs: { on: number; off: number }[] = [];
    for (let i = -WARM_UP_PAIRS; i < PAIRS; i++) {
      const pair = { on: 0, off: 0 };
      const lookNow = i % PAIRS_A_SCRAPE === 0;
      for (const on of (i + Math.floor(i / PAIRS_A_SCRAPE)) % 2 === 0 ? [true, false] : [false, true]) {
        await Promise.all([node.run(part, on), client.run(part, on)]);
        const [rate] = await Promise.all([
          client.run('drive', rule, keys, inFlight, SLICE_MS),
          on && lookNow && look(),
        ]);
        pair[on ? 'on' : 'off'] = rate;
      }
      if (i >= 0) pairs.push(pair);
    }
    admin.close();
    await Promise.all([client.stop(), node.stop()]);

    const on = sum(pairs.map((pair) => pair.on)) / PAIRS;
    const off = sum(pairs.map((pair) => pair.off)) / PAIRS;
    const cost = 1 - on / off;
    const variance = sum(pairs.map((pair) => ((pair.off - pair.on) / off - cost) ** 2)) / (PAIRS - 1);
    const error = 2 * Math.sqrt(variance / PAIRS);
    yield {
      what: `Throughput lost to ${name}: ${what}`,
      measured: `${percent(cost, 1)} ±${percent(error, 1)} (${whole(on)} against ${whole(off)} a second)`,
      target: 'under 5%',
      met: cost < 0.05,
    };
  }
  await redis.stop();
}

export const monitoring = (): AsyncIterable<Row> => costOf('monitor', 'metrics and the key sketch');
export const history = (): AsyncIterable<Row> => costOf('keepHistory', 'history');
