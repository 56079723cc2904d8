import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { embed } from '../../server/index.js';
import { rulesFile, until } from '../rig/servers.js';

async function embedded(rules) {
  const weir = await embed(rules);
  onTestFinished(() => weir.close());
  return weir;
}

const allowedOf = async (weir, rule, count) =>
  (await Promise.all(Array.from({ length: count }, () => weir.acquire(rule, 'k')))).filter((d) => d.allowed).length;

test('clients of one node share its limits, and two nodes share nothing', async () => {
  const rules = { limits: { login: { limit: 5, per: '1 hour' } } };
  const [weir, other] = [await embedded(rules), await embedded(rules)];
  expect(await allowedOf(weir, 'login', 3)).toBe(3);
  expect(await allowedOf(weir.connect(), 'login', 9)).toBe(2);
  expect(await allowedOf(other, 'login', 9)).toBe(5);
  await expect(weir.acquire('missing')).rejects.toMatchObject({ code: 'unknown-rule' });
});

test.each([1, 64, 500])('%i callers that await one call after another let the event loop turn', async (callers) => {
  // Exact, since a call that a lease pays for waits for nothing.
  const weir = await embedded({ limits: { api: { limit: 1e9, per: '1m', mode: 'exact' } } });
  for (let turns = 0; turns < 3; turns++) {
    let turned = false;
    setImmediate(() => {
      turned = true;
    });
    const caller = async () => {
      for (let calls = 0; !turned && calls < 1000; calls++) await weir.acquire('api', 'k');
    };
    await Promise.all(Array.from({ length: callers }, caller));
    expect(turned).toBe(true);
  }
});

test('a busy key gets a lease', async () => {
  const weir = await embedded({ limits: { api: { limit: 100_000, per: '1s', burst: 100_000 } } });
  await until(
    'it is leased',
    async () => (await allowedOf(weir, 'api', 100)) > 0 && !!weir.tryLocal('api', 'k')?.allowed,
  );
  expect(await weir.acquire('api', 'k')).toMatchObject({ allowed: true, degraded: false });
});

test('changed rules reach every client and keep usage; bad ones change nothing', async () => {
  const weir = await embedded({ limits: { login: { limit: 2, per: '1h' } } });
  const second = weir.connect();
  expect(await allowedOf(second, 'login', 5)).toBe(2);
  await weir.changeRules({ limits: { login: { limit: 5, per: '1h' } } });
  await expect(weir.changeRules({ limits: { login: { limit: 9, per: 'soon' } } })).rejects.toThrow(/soon/);
  expect(await allowedOf(second, 'login', 9)).toBe(3);
});

test('an idle key keeps its usage when its period grows, whatever the algorithm was or becomes', async () => {
  const pairs = ALGORITHMS.flatMap((from) => ALGORITHMS.map((to) => [from, to]));
  const rules = (side, per, overrides) => ({
    limits: {
      ...Object.fromEntries(pairs.map((pair) => [pair.join('.'), { algorithm: pair[side], limit: 10, per }])),
      overridden: { limit: 10, per: '1s', overrides },
      slowed: { limit: side === 0 ? 600 : 1, per: '1m', burst: 10 },
      unchanged: { limit: 10, per: '1s' },
    },
  });
  const weir = await embedded(rules(0, '1s', {}));
  const kept = [...pairs.map((pair) => pair.join('.')), 'overridden', 'slowed'];
  await Promise.all([...kept, 'unchanged'].map((rule) => weir.acquire(rule, 'k', { cost: 8 })));
  await weir.changeRules(rules(1, '365d', { k: { per: '1h' } }));
  await until('the old period is over', async () => (await weir.peek('unchanged', 'k')).remaining === 10);
  // New keys sweep out those that have expired.
  for (let i = 0; i < 200; i++) await weir.acquire('unchanged', `${i}`);
  for (const rule of kept) expect([rule, (await weir.peek(rule, 'k')).remaining]).toEqual([rule, 2]);
});

test('a rules file is watched', async () => {
  const file = rulesFile('limits:\n  a: { limit: 1, per: 1h }\n');
  const weir = await embedded(file);
  writeFileSync(file, 'limits:\n  b: { limit: 1, per: 1h }\n');
  await until('b is known', () => weir.peek('b').then(Boolean, () => false));
  await expect(embed(rulesFile('limits:\n  a: { limit: x }\n'))).rejects.toThrow(/weir\.yaml:2/);
});

test("one client's failures open the breaker for the others, and a probe closes it", async () => {
  const rules = (openFor) => ({ breakers: { pay: { failureRate: '50%', minCalls: 4, openFor, probes: 1 } } });
  const weir = await embedded(rules('1h'));
  const second = weir.connect();
  for (let i = 0; i < 4; i++) await weir.protect('pay', () => Promise.reject(new Error('down'))).catch(() => {});
  await until('the other client knows', () => second.breakerState('pay') === 'open');
  await expect(weir.connect().protect('pay', () => 1)).rejects.toMatchObject({ code: 'breaker-open' });
  await weir.changeRules(rules('100ms'));
  await until('it closes', async () => {
    await second.protect('pay', () => 1).catch(() => {});
    return weir.breakerState('pay') === 'closed';
  });
});

test("a closed client's permits come back, and closing the first client closes all", async () => {
  const weir = await embedded({ limits: { jobs: { concurrency: 1 } } });
  const [second, third] = [weir.connect(), weir.connect()];
  expect((await second.permit('jobs')).allowed).toBe(true);
  expect((await third.permit('jobs')).allowed).toBe(false);
  await second.close();
  await until('the permit is back', async () => (await weir.permit('jobs')).allowed);
  await weir.close();
  await expect(third.permit('jobs')).rejects.toMatchObject({ code: 'closed' });
  expect(() => weir.connect()).toThrow(/closed/);
});

test('it opens no socket, loads neither etcd3 nor ioredis, and lets the process end unclosed', async () => {
  const file = rulesFile({ limits: { api: { limit: 10, per: '1s', burst: 1 } } });
  const script = `import('weir/server').then(async ({ embed }) => {
    const weir = await embed(${JSON.stringify(file)});
    await weir.acquire('api');
    const { allowed } = await weir.acquire('api', '', { maxWaitMs: 20000 });
    const sockets = process.report.getReport().libuv.filter(({ type }) => type === 'tcp' || type === 'udp');
    const drivers = Object.keys(require.cache).filter((path) => /node_modules.(etcd3|ioredis)/.test(path));
    console.log(JSON.stringify({ allowed, sockets, drivers }));
  })`;
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script]);
  expect(JSON.parse(stdout)).toEqual({ allowed: true, sockets: [], drivers: [] });
});
