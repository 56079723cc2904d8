import { setTimeout as sleep } from 'node:timers/promises';
import { steadyNow } from '../../runtime/clock.js';
import { adminClient } from '../../test/rig/admin.js';
import { startCluster } from '../../test/rig/servers.js';
import { median, type Row } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as clients from './clients.js';

const CLIENTS = 50;
const PROCESSES = 5;
const RULES = 100;
const CHANGES = 100;
const TARGET_MS = 250;

export async function* ruleRows(): AsyncIterable<Row> {
  const limits = Object.fromEntries(Array.from({ length: RULES }, (_, i) => [`rule${i}`, { limit: 1000, per: '1s' }]));
  const { nodes, stop } = await startCluster({ limits }, 3);
  const admins = nodes.map((node) => adminClient(node.address));
  const module = new URL('./clients.js', import.meta.url);
  const workers = Array.from({ length: PROCESSES }, () => startWorker<typeof clients>(module));
  try {
    const each = CLIENTS / PROCESSES;
    const addresses = Array.from({ length: CLIENTS }, (_, i) => nodes[i % nodes.length]!.address);
    await Promise.all(workers.map((w, i) => w.run('open', addresses.slice(i * each, (i + 1) * each), 'rule0', 'acme')));
    const sentAt: number[] = [];
    for (let limit = 0; limit < CHANGES; limit++) {
      sentAt.push(steadyNow());
      await admins[limit % admins.length]!.call('setOverride', { rule: 'rule0', key: 'acme', text: `limit: ${limit}` });
      await sleep(100);
    }
    await sleep(TARGET_MS);
    const arrivals = await Promise.all(workers.map((worker) => worker.run('arrivals')));
    const delays = sentAt.map((at, limit) => {
      const times = arrivals.flatMap((all) => all.get(limit) ?? []);
      return times.length >= CLIENTS ? Math.max(...times) - at : Number.POSITIVE_INFINITY;
    });
    const slowest = Math.max(...delays);
    yield {
      what: `From the call that changes one of ${RULES} rules until ${CLIENTS} clients on 3 nodes apply it, ${CHANGES} changes`,
      measured: `slowest ${slowest.toFixed(1)} ms, median ${median(delays).toFixed(1)} ms`,
      target: `each within ${TARGET_MS} ms`,
      met: slowest <= TARGET_MS,
    };
  } finally {
    for (const admin of admins) admin.close();
    await Promise.all(workers.map((worker) => worker.stop()));
    await stop();
  }
}
