// A decision is degraded only when the cluster has failed it. Callers and nodes have processes of their own here.
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import { runScript } from '../rig/scripts.js';
import { metric, type NodeProcess, rulesFile, spawnNode, startRedis, until } from '../rig/servers.js';
import { admitted, PATIENCE_MS, Stage } from '../rig/stage.js';

const limits = {
  one: { limit: 1, per: '1h', onFailure: 'allow' },
  many: { limit: 1000, per: '1h' },
  bucket: { limit: 100, per: '1s', burst: 100, onFailure: 'deny' },
};
const stage = new Stage();
let node: NodeProcess;
let other: Weir;
let keys = 0;

// A loaded machine can starve a node for the default deadline, which is then no fault of the client's.
const DEADLINE_MS = Number(process.env.WEIR_TEST_DEADLINE_MS ?? 1000);
const STALL_MS = 1.2 * DEADLINE_MS;
const prelude = (address = node.address) => `
  import { execFileSync } from 'node:child_process';
  const open = () => connect('${address}', { deadlineMs: ${DEADLINE_MS}, connectTimeoutMs: ${PATIENCE_MS} });
  const stall = (ms = ${STALL_MS}) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  const pause = () => execFileSync('sh', ['-c', 'kill -STOP $PPID; sleep ${STALL_MS / 1000}; kill -CONT $PPID']);
  const count = async (calls) => {
    const all = await Promise.all(calls);
    return { allowed: all.filter((d) => d.allowed).length, degraded: all.filter((d) => d.degraded).length };
  };`;

beforeAll(async () => {
  const redis = await startRedis();
  const flags = ['--redis', redis.url, '--store-timeout', `${0.4 * DEADLINE_MS}ms`];
  node = await spawnNode('--rules', rulesFile({ limits }), ...flags);
  other = await stage.client(node.address);
});
afterAll(() => stage.close());

const STALLS = {
  'at once': 'stall()',
  'for just under its deadline': `stall(${0.89 * DEADLINE_MS})`,
  'in nextTick': 'process.nextTick(stall)',
  'in a microtask': 'queueMicrotask(stall)',
  'in a timer': 'setTimeout(stall)',
  'in an immediate': 'setImmediate(stall)',
  'by SIGSTOP': 'process.nextTick(pause)',
  'in four turns running': '(function again(n) { stall(); if (n > 1) setImmediate(again, n - 1); })(4)',
};

test.concurrent.each(Object.keys(STALLS).flatMap((how) => [1, 20].map((clients) => [how, clients] as const)))(
  'a caller that stalls %s, with %i clients, gets true answers and is charged once',
  async (how, clients) => {
    const key = `key ${keys++}`;
    await other.acquire('one', key);
    const script = `${prelude()}
      const all = await Promise.all(Array.from({ length: ${clients} }, open));
      const ask = (rule) => Array.from({ length: 100 }, (_, i) => all[i % all.length].acquire(rule, '${key}'));
      const [spent, fresh] = [ask('one'), ask('many')];
      const first = all.map((weir, i) => weir.acquire('one', '${key} ' + i));
      ${STALLS[how]};
      console.log(JSON.stringify([await count(spent), await count(fresh), await count(first)]));
      await Promise.all(all.map((weir) => weir.close()));`;
    expect(await runScript(script)).toEqual([0, 100, clients].map((allowed) => ({ allowed, degraded: 0 })));
    expect((await other.peek('many', key, { cost: 0 })).remaining).toBe(900);
  },
);

test('renewals and settlements outlast a stall too', async () => {
  const script = `${prelude()}
    const weir = await open();
    const decision = await weir.acquire('many', 'settled', { cost: 10 });
    const settled = weir.settle(decision, 3);
    const calls = Array.from({ length: 50 }, () => weir.acquire('bucket', 'leased'));
    setImmediate(stall);
    console.log(JSON.stringify([await settled, await count(calls)]));`;
  expect(await runScript(script)).toEqual([true, { allowed: 50, degraded: 0 }]);
  expect((await other.peek('many', 'settled', { cost: 0 })).remaining).toBe(997);
});

test('a node that is paused does not blame Redis', async () => {
  let degraded = 0;
  for (let round = 0; round < 3; round++) {
    const calls = admitted(5000, async (i) => {
      const decision = await other.acquire('one', `paused ${round} ${i}`);
      degraded += Number(decision.degraded);
      return decision;
    });
    await other.peek('one', 'any');
    await runScript(`${prelude()} process.kill(${node.pid}, 'SIGSTOP'); stall(); process.kill(${node.pid}, 'SIGCONT');
      console.log(0);`);
    expect(await calls).toBe(5000);
  }
  expect(degraded).toBe(0);
});

test.each([50_000, 200_000])('one Promise.all over %i spent keys admits none', async (size) => {
  const script = `${prelude()}
    const burst = async () => {
      const weir = await open();
      return count(Array.from({ length: ${size} }, (_, i) => weir.acquire('one', '${size} ' + i)));
    };
    console.log(JSON.stringify([await burst(), await burst()]));`;
  expect(await runScript(script)).toEqual([size, 0].map((allowed) => ({ allowed, degraded: 0 })));
});

test('a burst that the node sheds is sent again', async () => {
  const redis = await startRedis();
  const shedding = await spawnNode('--rules', rulesFile({ limits }), '--redis', redis.url, '--store-timeout', '2s');
  const [first, second] = [await stage.client(shedding.address), await stage.client(shedding.address)];
  const crowd = await Promise.all([1, 2].map(() => stage.client(shedding.address)));
  redis.signal('SIGSTOP');
  const burst = (weir, name) =>
    admitted(2000, async (i) => ({ allowed: !(await weir.acquire('one', `${name} ${i}`)).degraded }));
  const bursts = [first, ...crowd].map(burst);
  // The node sheds once these have waited half its store timeout. Only a light caller is then turned away.
  while (!(await Promise.race([second.peek('one', 'a'), new Promise((done) => setTimeout(done, 50))]))?.degraded);
  const shed = () => metric(shedding.http, 'weir_shed_requests_total');
  const before = await shed();
  bursts.push(burst(second, 'shed'));
  await until('it sheds a burst', async () => (await shed()) > before);
  redis.signal('SIGCONT');
  expect(await Promise.all(bursts)).toEqual([2000, 2000, 2000, 2000]);
});

test('a node that hangs under a burst is answered for', async () => {
  const hung = await spawnNode('--rules', rulesFile({ limits }));
  const script = `${prelude(hung.address)}
    const weir = await open();
    const calls = Array.from({ length: 50_000 }, (_, i) => weir.acquire('one', 'k' + i));
    calls[0].then(() => process.kill(${hung.pid}, 'SIGSTOP'));
    console.log(JSON.stringify(await count(calls)));`;
  const { degraded } = (await runScript(script).finally(() => hung.signal('SIGCONT'))) as { degraded: number };
  expect(degraded).toBeGreaterThan(30_000);
});
