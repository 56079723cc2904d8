import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { assetPath } from '../../server/support/assets.js';
import { rulesFile, spawnNode } from '../../test/rig/servers.js';
import { inTurns, type Row, ratioRow } from '../rows.js';

const KEYS = 1_000_000;
const STARTS = 5;
const RULES = { limits: { api: { limit: 100, per: '10m' } } };

/** Runs a user's script in a process of its own. Resolves to the number that it prints. */
async function run(script: string): Promise<number> {
  const args = ['--expose-gc', '--input-type=module', '--eval', script];
  return Number((await promisify(execFile)(process.execPath, args, { cwd: assetPath('.') })).stdout);
}

/** What stays in use after a collection, typed arrays included. */
function bytesAKey(setUp: string): string {
  return `${setUp}
    const used = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().external);
    const before = used();
    for (let i = 0; i < ${KEYS}; i += 500) await Promise.all(Array.from({ length: 500 }, (_, j) => charge('user-' + (i + j))));
    const after = used();
    if ((await charge('user-0')) !== 98) throw new Error('the first key was forgotten');
    console.log((after - before) / ${KEYS});
    process.exit();`;
}

function timed(work: string): string {
  return `const startedAt = performance.now(); ${work}; console.log(performance.now() - startedAt);`;
}

export async function* footprint(): AsyncIterable<Row> {
  const memories = [
    `const weir = await (await import('weir/server')).embed(${JSON.stringify(RULES)});
     const charge = (key) => weir.acquire('api', key).then((d) => d.remaining);`,
    `const limiter = new (await import('rate-limiter-flexible')).RateLimiterMemory({ points: 100, duration: 600 });
     const charge = (key) => limiter.consume(key).then((d) => d.remainingPoints);`,
  ];
  const [ours, theirs] = [...(await inTurns(memories.map(bytesAKey), run)).values()];
  yield ratioRow('Bytes a key, a million keys, against rate-limiter-flexible in memory', ours!, theirs!, { most: 0.5 });

  const node = await spawnNode('--rules', rulesFile(RULES));
  const first = `const weir = await (await import('weir')).connect('${node.address}');
    if ((await weir.acquire('api', 'alice')).degraded) throw new Error('degraded')`;
  const [started, imported]: [number[], number[]] = [[], []];
  for (let i = 0; i < STARTS; i++) {
    const [sdk, grpc] = [...(await inTurns([first, "await import('@grpc/grpc-js')"].map(timed), run)).values()];
    started.push(...sdk!);
    imported.push(...grpc!);
  }
  await node.stop();
  yield ratioRow('Import and first decision, in ms, against importing @grpc/grpc-js', started, imported, { most: 2 });
}
