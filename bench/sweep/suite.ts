// Changes one thing at a time from a base cell. A figure is CPU time, which other work on the machine disturbs little.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { scratchFolder } from '../../test/rig/processes.js';
import { metric, rulesFile, spawnNode, startRedis } from '../../test/rig/servers.js';
import { clearCounters } from '../clear-counters.js';
import { chosen, type Row, sum } from '../rows.js';
import { startWorker } from '../worker.js';
import { AXES, BASE, type Cell, LIMITS, MANY_RULES } from './cells.js';
import type * as load from './load.js';

const ENVOY = {
  domain: 'bench',
  descriptors: [{ key: 'user', rate_limit: { unit: 'minute', requests_per_unit: 1e9, weir: { mode: 'exact' } } }],
};

function rulesWith(copies: number): string[] {
  const limits = Object.fromEntries(Array.from({ length: copies }, (_, i) => [`rule-${i}`, LIMITS.minute]));
  return ['--rules', rulesFile({ limits: { ...LIMITS, ...limits } })];
}

export async function* sweep(): AsyncIterable<Row> {
  const server = await startRedis();
  const redis = new Redis(server.url);
  const folder = scratchFolder();
  writeFileSync(join(folder, 'bench.yaml'), JSON.stringify(ENVOY));
  // A cell that keeps Redis busy must wait for it, and not be decided from memory.
  const onRedis = ['--redis', server.url, '--store-timeout', '10s'];
  const nodes = {
    Redis: await spawnNode(...rulesWith(10), ...onRedis, '--envoy-config', folder),
    memory: await spawnNode(...rulesWith(10)),
    manyRules: await spawnNode(...rulesWith(MANY_RULES), ...onRedis),
  };
  const worker = startWorker<typeof load>(new URL('load.js', import.meta.url));
  const run = async (cell: Cell): Promise<number[]> => {
    const { address, http, pid } = nodes[cell.rules === MANY_RULES ? 'manyRules' : cell.store];
    if (cell.rule !== 'full-log') await clearCounters(redis);
    const parts = await worker.run('measure', { address, http }, [pid!, server.pid!], cell);
    if ((await metric(http, 'weir_degraded_decisions_total')) > 0) throw new Error('decisions were degraded');
    return parts;
  };

  await run(BASE);
  const known = new Map<string, number[]>();
  for (const { what, cells, most } of AXES.filter((axis) => chosen(axis.what))) {
    const [totals, texts]: [number[], string[]] = [[], []];
    for (const [label, change] of Object.entries(cells)) {
      const cell = { ...BASE, ...change };
      const parts = known.get(JSON.stringify(cell)) ?? (await run(cell));
      known.set(JSON.stringify(cell), parts);
      totals.push(sum(parts));
      texts.push(`${label}: ${sum(parts).toFixed(1)} (${parts.map((part) => part.toFixed(1)).join('+')})`);
    }
    yield {
      what: `${what}: µs a check (client+node+Redis)`,
      measured: texts.join('; '),
      target: most ? `at most ${most}× a step` : '',
      met: most ? totals.slice(1).every((total, i) => total <= most * totals[i]!) : undefined,
    };
  }
  redis.disconnect();
  await Promise.all([worker, server, ...Object.values(nodes)].map((program) => program.stop()));
}
