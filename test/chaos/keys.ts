import { whole } from '../../bench/rows.js';
import { startWorker, type Worker } from '../../bench/worker.js';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import { KEY_BYTES } from '../../core/limits/memory-table/table.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { DEFAULT_MAX_KEYS } from '../../server/store/memory.js';
import { freePort, Program } from '../rig/processes.js';
import { metric, rulesFile, until, WEIR } from '../rig/servers.js';
import type { Finding } from './finding.js';
import type * as floods from './flood.js';

type Flooder = Worker<typeof floods>;

const MB = 1e6;
/** The caps in docs/guarantees.md. */
const NODE_BESIDE_COUNTERS = 50 * MB;
const CLIENT_CAP = 100 * MB;
const RULES: RulesDocument = {
  limits: { window: { limit: 5, per: '1h' }, bucket: { limit: 5, per: '1h', burst: 5 } },
};

const start = (): Flooder => startWorker<typeof floods>(new URL('flood.js', import.meta.url));

/** The deadline is long, so that every key reaches the node however busy the machine is. */
async function clientOf(address: string): Promise<Flooder> {
  const client = start();
  await client.run('open', address, { rules: RULES, deadlineMs: 30_000 });
  return client;
}

async function flood(through: string, client: Flooder, count: number, length: number): Promise<Finding> {
  const found = await client.run('flood', ['window', 'bucket'], count, length);
  const broken = [
    ...(found.admitted === 5 ? [] : ['a key that is being refused stays refused']),
    ...(found.errors === 0 ? [] : ['no caller sees an error']),
  ];
  const fault = `${whole(count)} keys of ${whole(length)} characters through ${through}`;
  return { ...found, fault, allowed: 5, recoveryMs: undefined, broken };
}

async function weighed(found: Finding, ...caps: [name: string, Flooder, cap: number][]): Promise<Finding> {
  const [notes, broken] = [[] as string[], [...found.broken]];
  for (const [name, worker, cap] of caps) {
    const { held, resident } = await worker.run('weigh');
    notes.push(`${name} holds ${whole(held / MB)} of ${whole(cap / MB)} MB, peak resident ${whole(resident / MB)}`);
    if (held > cap) broken.push(`the ${name} stays under its cap`);
    await worker.stop();
  }
  return { ...found, note: notes.join('; '), broken };
}

/** With default settings on a small heap, as in a small container. */
async function smallHeap(count: number): Promise<Finding> {
  const [address, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const flags = ['--rules', rulesFile(RULES), '--listen', address, '--http', http];
  const args = ['--max-old-space-size=96', WEIR, 'serve', ...flags];
  const node = await new Program(process.execPath, args, /Weir is listening/).start();
  const client = await clientOf(address);
  const found = await flood('a node with a 96 MB heap', client, count, MAX_KEY_LENGTH);
  await client.stop();
  const dropped = await metric(http, 'weir_memory_evictions_total').catch(() => 0);
  const logged = await until('it is logged', () => /still had usage/.test(node.output), 5000).then(
    () => true,
    () => false,
  );
  const shown = dropped > 0 && logged && found.degraded === 0;
  return {
    ...found,
    note: `${whole(dropped)} dropped`,
    broken: shown ? found.broken : [...found.broken, 'the node lives, and shows what it dropped'],
  };
}

export async function* keys(short: boolean): AsyncIterable<Finding> {
  const maxKeys = short ? 10_000 : undefined;
  const nodeCap = (maxKeys ?? DEFAULT_MAX_KEYS) * KEY_BYTES + NODE_BESIDE_COUNTERS;
  const shapes: [count: number, length: number][] = [[short ? 120_000 : 10_000_000, 36]];
  if (!short) shapes.push([1_000_000, MAX_KEY_LENGTH]);
  for (const [count, length] of shapes) {
    const node = start();
    const client = await clientOf(await node.run('serve', RULES, maxKeys));
    const found = await flood('a node', client, count, length);
    yield await weighed(found, ['client', client, CLIENT_CAP], ['node', node, nodeCap]);
  }
  for (const [count, length] of short ? [[60_000, MAX_KEY_LENGTH] as const] : shapes) {
    const alone = await clientOf(`127.0.0.1:${await freePort()}`);
    yield await weighed(await flood('a client with no node', alone, count, length), ['client', alone, CLIENT_CAP]);
  }
  yield await smallHeap(short ? 50_000 : 300_000);
}
