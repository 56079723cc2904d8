import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../rig/processes.js';
import { runScript } from '../rig/scripts.js';
import { Stage } from '../rig/stage.js';

const limits = {
  slow: { limit: 2, per: '1s', burst: 1 },
  busy: { limit: 1000, per: '1s', burst: 1000 },
  none: { limit: 0, per: '1h' },
};
const stage = new Stage();
const targets = {};

beforeAll(async () => {
  targets['a node'] = (await stage.node({ rules: { limits }, maxKeys: 1000 })).address;
  targets['no node'] = `127.0.0.1:${await freePort()}`;
  const mute = stage.keep(createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1'));
  await once(mute, 'listening');
  targets['a node that never speaks'] = `127.0.0.1:${mute.address().port}`;
});
afterAll(() => stage.close());

function opening(target) {
  const options = { deadlineMs: 20_000, connectTimeoutMs: target === 'a node' ? 20_000 : 100, rules: { limits } };
  return `const weir = await connect('${targets[target]}', ${JSON.stringify(options)});`;
}

test.concurrent.each(['a node', 'no node', 'a node that never speaks'])(
  'with %s, a script that never closes exits, but not while a call waits',
  async (target) => {
    const script = `${opening(target)}
      for (let i = 0; i < 50; i++) await weir.acquire('busy', 'a');
      await weir.acquire('slow', 'a');
      weir.acquire('slow', 'a', { maxWaitMs: 600_000 }).then((d) => console.log(JSON.stringify(d)));`;
    expect(await runScript(script)).toMatchObject({ allowed: true, degraded: target !== 'a node' });
  },
);

test.concurrent.each(['a node', 'no node'])('with %s, memory stays flat however many keys pass', async (target) => {
  const script = `${opening(target)}
    let key = 0;
    async function heapAfter(keys) {
      for (const end = key + keys; key < end; ) {
        await Promise.all(Array.from({ length: 1000 }, () => weir.acquire(key % 4 ? 'busy' : 'none', 'key ' + key++)));
      }
      // Remembered refusals last a second. So do admissions to write back, which are then swept a part at each tick.
      // A client shows neither, so both measurements follow the same number of ticks.
      for (let ticks = 0; ticks < 30; ticks++) await new Promise((resolve) => setTimeout(resolve, 100));
      gc();
      return process.memoryUsage().heapUsed;
    }
    const full = await heapAfter(20_000);
    console.log((await heapAfter(150_000)) - full);`;
  // Keeping even the name of each key would take twice this.
  expect(await runScript(script, '--expose-gc')).toBeLessThan(3_000_000);
});

test('a call that has ended leaves nothing behind until its timeout', async () => {
  const script = `const rules = { breakers: { api: { failures: 5, timeout: '1h' } } };
    const weir = await connect('${targets['no node']}', { rules, connectTimeoutMs: 0 });
    async function heapAfter(calls) {
      for (let i = 0; i < calls; i++) await weir.protect('api', () => 1, { instances: async () => ['a'] });
      gc();
      return process.memoryUsage().heapUsed;
    }
    const warm = await heapAfter(2000);
    console.log((await heapAfter(20_000)) - warm);`;
  expect(await runScript(script, '--expose-gc')).toBeLessThan(2_000_000);
});
