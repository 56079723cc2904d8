import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../client/index.js';
import { steadyNow } from '../../runtime/clock.js';
import { adminClient } from '../../test/rig/admin.js';
import { runWeir } from '../../test/rig/cli.js';
import { scratchFolder } from '../../test/rig/processes.js';
import { type Cluster, metric, startCluster, until } from '../../test/rig/servers.js';
import { median, type Row } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as clients from './clients.js';

const CLIENTS = 50;
const PROCESSES = 5;
const RULES = 100;
const CHANGES = 100;
const FEW = 100;
const MANY = 100_000;
const TARGET_MS = 250;
/** Version numbers and limits differ in length. */
const SAME = 1.2;

const LIMITS = Object.fromEntries(
  Array.from({ length: RULES }, (_, i) => [`rule${i}`, { limit: 1000, per: '1s', mode: 'exact' as const }]),
);

const keyOf = (i: number): string => `tenant-${`${i}`.padStart(36, '0')}`;

interface Costs {
  readonly delays: number[];
  readonly written: number;
  readonly pushed: number;
  readonly applyMs: number;
}

/** Changes one override again and again, with clients on every node. */
async function changeCosts({ nodes, etcd }: Cluster): Promise<Costs> {
  const admins = nodes.map((node) => adminClient(node.address));
  const module = new URL('./clients.js', import.meta.url);
  const workers = Array.from({ length: PROCESSES }, () => startWorker<typeof clients>(module));
  const putBytes = (): Promise<number> => metric(new URL(etcd.url).host, 'etcd_debugging_mvcc_total_put_size_in_bytes');
  try {
    const each = CLIENTS / PROCESSES;
    const addresses = Array.from({ length: CLIENTS }, (_, i) => nodes[i % nodes.length]!.address);
    await Promise.all(workers.map((w, i) => w.run('open', addresses.slice(i * each, (i + 1) * each), 'rule0', 'acme')));
    // Nodes store their numbers of clients.
    await sleep(1000);
    const before = await putBytes();
    const sentAt: number[] = [];
    for (let limit = 0; limit < CHANGES; limit++) {
      sentAt.push(steadyNow());
      await admins[limit % admins.length]!.call('setOverride', { rule: 'rule0', key: 'acme', text: `limit: ${limit}` });
      await sleep(100);
    }
    await sleep(TARGET_MS);
    const written = ((await putBytes()) - before) / CHANGES;
    const arrivals = await Promise.all(workers.map((worker) => worker.run('arrivals')));
    const byChange = sentAt.map((_, limit) => arrivals.flatMap((all) => all.get(limit) ?? []));
    const delays = byChange.map((all, i) =>
      all.length >= CLIENTS ? Math.max(...all.map(({ at }) => at)) - sentAt[i]! : Number.POSITIVE_INFINITY,
    );
    const all = byChange.flat();
    return { delays, written, pushed: median(all.map((a) => a.bytes)), applyMs: median(all.map((a) => a.applyMs)) };
  } finally {
    for (const admin of admins) admin.close();
    await Promise.all(workers.map((worker) => worker.stop()));
  }
}

/** Times `work`, and the decisions that a node makes meanwhile. */
async function beside(address: string, work: () => Promise<unknown>): Promise<{ measured: string; met: boolean }> {
  const weir = await connect(address, { deadlineMs: 10_000 });
  const startedAt = steadyNow();
  let [busy, slowest] = [true, 0];
  const done = work().finally(() => {
    busy = false;
  });
  for (; busy; await sleep(5)) {
    const at = steadyNow();
    await weir.acquire('rule1', 'probe');
    slowest = Math.max(slowest, steadyNow() - at);
  }
  await done;
  const seconds = (steadyNow() - startedAt) / 1000;
  await weir.close();
  return { measured: `${seconds.toFixed(1)} s; slowest decision ${slowest.toFixed(0)} ms`, met: slowest <= TARGET_MS };
}

async function importKeys(address: string, count: number): Promise<void> {
  const file = join(scratchFolder(), 'tenants.csv');
  writeFileSync(
    file,
    ['key,limit', ...Array.from({ length: count }, (_, i) => `${keyOf(i)},${2000 + (i % 3)}`)].join('\n'),
  );
  const { code, output } = await runWeir(['rules', 'import', 'rule0', file, '--address', address]);
  if (code !== 0) throw new Error(output);
}

async function rewriteFile({ file, nodes }: Cluster): Promise<void> {
  const admin = adminClient(nodes[0]!.address);
  const version = async (): Promise<number> => (await admin.call('getRules', { mostOverrides: 0 })).version;
  const before = await version();
  writeFileSync(file, JSON.stringify({ limits: { ...LIMITS, rule0: { ...LIMITS.rule0, limit: 1500 } } }));
  await until('the file is in force', async () => (await version()) > before, 60_000).finally(() => admin.close());
}

function delayRow(count: number, { delays }: Costs): Row {
  const slowest = Math.max(...delays);
  return {
    what: `From the call that changes one of ${count} overrides until ${CLIENTS} clients on 3 nodes apply it, ${CHANGES} changes`,
    measured: `slowest ${slowest.toFixed(1)} ms, median ${median(delays).toFixed(1)} ms`,
    target: `each within ${TARGET_MS} ms`,
    met: slowest <= TARGET_MS,
  };
}

export async function* ruleRows(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: LIMITS }, 3);
  const { address } = cluster.nodes[0]!;
  const target = `no decision waits over ${TARGET_MS} ms`;
  try {
    await importKeys(address, FEW);
    const few = await changeCosts(cluster);
    yield delayRow(FEW, few);
    yield {
      what: `Importing ${MANY} overrides from CSV`,
      target,
      ...(await beside(address, () => importKeys(address, MANY))),
    };
    const many = await changeCosts(cluster);
    yield delayRow(MANY, many);
    const costs = ({ written, pushed, applyMs }: Costs): string =>
      `${written.toFixed(0)} B to etcd, ${pushed} B and ${applyMs.toFixed(2)} ms to a client`;
    yield {
      what: `What one change costs among ${MANY} overrides, and among ${FEW}`,
      measured: `${costs(many)}; ${costs(few)}`,
      target: `at most ${SAME} times the bytes`,
      met: many.written <= SAME * few.written && many.pushed <= SAME * few.pushed,
    };
    yield {
      what: `A file that changes a rule with ${MANY} overrides`,
      target,
      ...(await beside(address, () => rewriteFile(cluster))),
    };
  } finally {
    await cluster.stop();
  }
}
