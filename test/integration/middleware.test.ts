import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as connectSocket } from 'node:net';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { limit as expressLimit } from '../../client/adapters/express.js';
import { limit as fastifyLimit } from '../../client/adapters/fastify.js';
import { limit as grpcLimit, protectCalls } from '../../client/adapters/grpc.js';
import { limit as honoLimit, limitFetch } from '../../client/adapters/hono.js';
import { limit as httpLimit } from '../../client/adapters/http.js';
import { Limiter } from '../../client/limits/limiter.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';
import { until } from '../rig/servers.js';

/**
 * Each serves `/api/*` with the text that `handle(path)` resolves to, from a mounted router where it has them.
 * `layers` are the options of each limiter, outermost first.
 */
const APPS = {
  http: (weir, layers, handle) =>
    createServer(
      layers.reduceRight(
        (inner, options) => httpLimit(weir, inner, { ...options, onError: () => {} }),
        async (request, response) => response.end(await handle(request.url)),
      ),
    ),
  express(weir, layers, handle) {
    const router = express.Router().use(layers.map((options) => expressLimit(weir, options)));
    router.get('/*rest', async (request, response) => response.send(await handle(request.url)));
    return createServer(express().use('/api', router));
  },
  async fastify(weir, layers, handle) {
    const onRequest = layers.map((options) => fastifyLimit(weir, options));
    const plugin = async (api) => api.get('/*', { onRequest }, ({ url }) => handle(url));
    return (await fastify().register(plugin, { prefix: '/api' }).ready()).server;
  },
  hono(weir, layers, handle) {
    const api = new Hono()
      .use(...layers.map((options) => honoLimit(weir, options)))
      .get('/*', async (c) => new Response(await handle(c.req.url)));
    const app = new Hono().route('/api', api).onError((_, c) => c.text('', 500));
    return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
  },
  fetch: (weir, layers, handle) =>
    createAdaptorServer({
      fetch: layers.reduceRight(
        (inner, options) => limitFetch(weir, inner, options),
        async ({ url }) => new Response(await handle(url)),
      ),
      overrideGlobalObjects: false,
    }),
};

const headerOf = (name) => (r) => (r.headers ? (r.headers.get?.(name) ?? r.headers[name]) : r.req.header(name));
/** As a database's query: a thenable, and no promise. */
const later = (name) => (r) => ({
  // biome-ignore lint/suspicious/noThenProperty: it stands for a query
  then: (resolve) => setImmediate(resolve, headerOf(name)(r)),
});
const TWO = { limits: { two: { limit: 2, per: '1h' } } };
const POOL = {
  limits: { pool: { concurrency: 2, expiresAfter: '1h' }, many: { limit: 100, per: '1m' }, ...TWO.limits },
  policies: { all: { limits: [{ rule: 'many' }, { rule: 'pool' }] } },
};
const free = async (weir) => (await weir.peek('pool', '', { cost: 0 })).remaining;

describe.each(Object.keys(APPS))('%s', (name) => {
  async function setUp(rules, ...layers) {
    const weir = await embed(rules);
    const handled = [];
    const handle = async (path) => (handled.push(path) && path.endsWith('hang') ? new Promise(() => {}) : 'hello');
    const server = (await APPS[name](weir, layers, handle)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => Promise.all([server.close().closeAllConnections(), weir.close()]));
    const { port } = server.address();
    const get = (path = 'x', headers = {}) => fetch(`http://127.0.0.1:${port}/api/${path}`, { headers });
    const statuses = async (...requests) => {
      const seen = [];
      for (const request of requests) seen.push((await get(...request)).status);
      return seen;
    };
    return { weir, handled, port, get, statuses };
  }

  test.each([
    ['a rule', { rule: 'api', priority: later('plan'), tenant: later('team') }],
    ['several rules', { rules: [{ rule: 'api', tenant: headerOf('team') }], priority: headerOf('plan') }],
    ['the policies', { priority: later('plan'), tenant: later('team') }],
    ["a policy's own fields", {}],
  ])('a priority and a tenant reach the limit and shedding, under %s', async (_, options) => {
    const paid = { rule: 'api', match: { route: '/api/paid' }, priority: 'paid' };
    const rules = {
      limits: { api: { limit: 100, per: '1h', priorities: { paid: '90%', batch: '10%' } } },
      system: { inFlight: 2, priorities: ['paid', 'batch'] },
      policies: { site: { user: { header: 'x-user' }, tenant: 'user', limits: [{ rule: 'api' }, paid] } },
    };
    const { weir, statuses } = await setUp(rules, { ...options, system: true });
    const decide = vi.spyOn(Limiter.prototype, 'decide');
    onTestFinished(() => decide.mockRestore());
    weir.admit();
    const asPaid = options.priority
      ? ['x', { plan: 'paid', team: 'acme', 'x-user': 'eve' }]
      : ['paid', { 'x-user': 'acme' }];
    expect(await statuses(['x'], asPaid)).toEqual([503, 200]);
    expect(decide.mock.calls.map(([checks]) => checks)).toMatchObject([[{ tenant: 'acme', priority: 'paid' }]]);
  });

  test('a rule sends its headers, and a refusal never reaches the handler', async () => {
    const { get, handled } = await setUp(TWO, { rule: 'two' });
    const first = await get();
    expect([await first.text(), first.headers.get('ratelimit-policy')]).toEqual(['hello', '"two";q=2;w=3600']);
    expect(first.headers.get('ratelimit')).toMatch(/^"two";r=1;t=\d+$/);
    expect(first.headers.has('x-ratelimit-limit')).toBe(false);
    await get();
    const refused = await get();
    expect([refused.status, await refused.text(), handled.length]).toEqual([429, 'Too Many Requests', 2]);
    expect(refused.headers.get('content-type')).toMatch(/^text\/plain/);
    expect(Number(refused.headers.get('retry-after'))).toBeGreaterThan(60);
  });

  test('keys count apart, those that are missing count together, and legacy headers are an option', async () => {
    const { get, statuses } = await setUp(TWO, { rule: 'two', key: headerOf('who'), cost: () => 2, headers: 'both' });
    const [alice, long] = [{ who: 'alice' }, { who: 'b'.repeat(4000) }];
    expect(await statuses(['x', alice], ['x', alice], ['x', long], ['x'], ['x'])).toEqual([200, 429, 200, 200, 429]);
    expect((await get('x', { who: 'carol' })).headers.get('x-ratelimit-remaining')).toBe('0');
  });

  test('several rules are one decision, and a function that they share is called once', async () => {
    const key = vi.fn(later('who'));
    const rules = ['two', { rule: 'many', cost: async () => 10 }, { rule: 'many', key: 'all' }];
    const { weir, statuses } = await setUp(POOL, { key, rules });
    const alice = ['x', { who: 'alice' }];
    expect([await statuses(alice, alice, alice), key.mock.calls.length]).toEqual([[200, 200, 429], 3]);
    expect((await weir.peek('many', 'alice')).remaining).toBe(80);
    expect((await weir.peek('many', 'all')).remaining).toBe(98);
  });

  test('each rule may be told a plan, a limit and an anchor, and the headers tell of the limit that applied', async () => {
    const limits = {
      minute: { limit: 1, per: '1m', plans: { pro: { limit: 3 } } },
      month: { limit: 100, resets: 'monthly', callerLimit: true },
    };
    const rules = [
      { rule: 'minute', plan: later('plan') },
      { rule: 'month', limit: () => 50, anchor: '2026-03-15' },
    ];
    const { weir, get, statuses } = await setUp({ limits }, { rules });
    const pro = ['x', { plan: 'pro' }];
    expect((await get(...pro)).headers.get('ratelimit-policy')).toBe('"minute";q=3;w=60');
    expect(await statuses([], pro, ['x', { plan: 'gold' }], pro, pro)).toEqual([429, 200, 500, 200, 429]);
    expect((await weir.peek('month', '', { limit: 50, anchor: '2026-03-15' })).remaining).toBe(47);
  });

  test.each([headerOf, later])('a request that is skipped is neither refused nor charged: %#', async (read) => {
    const { statuses } = await setUp(TWO, { rule: 'two', skip: read('staff') });
    const staff = ['x', { staff: 'yes' }];
    expect(await statuses(staff, [], [], [], staff)).toEqual([200, 200, 200, 429, 200]);
  });

  test("a policy sees the full path and the socket's address", async () => {
    const limits = [{ rule: 'two', by: 'ip', status: 503, message: 'Busy <b>' }];
    const policies = { search: { match: { route: '/api/search' }, trustedProxies: 'none', limits } };
    const { weir, get, statuses } = await setUp({ ...TWO, policies }, {});
    const forged = { 'x-forwarded-for': '192.0.2.1' };
    expect(await statuses(['search'], ['SEARCH/?q'], ['%73earch', forged], ['other'])).toEqual([200, 200, 503, 200]);
    expect(await (await get('search')).text()).toBe('Busy <b>');
    expect((await weir.peek('two', '127.0.0.1')).remaining).toBe(0);
  });

  test.each([headerOf, later])('user and apiKey say who is calling, and no header can: %#', async (read) => {
    const policies = {
      users: { user: { header: 'x-user' }, limits: [{ rule: 'two', by: 'user' }] },
      keys: { limits: [{ rule: 'keyed', by: 'apiKey' }] },
      unused: { limits: [{ rule: 'none' }] },
    };
    const options = { policy: ['users', 'keys'], user: read('who'), apiKey: read('secret') };
    const { two } = TWO.limits;
    const { statuses } = await setUp({ limits: { two, keyed: two, none: { ...two, limit: 0 } }, policies }, options);
    const thrice = (headers) => statuses(['x', headers], ['x', headers], ['x', headers]);
    expect(await thrice({ 'x-user': 'alice', 'x-api-key': 's' })).toEqual([200, 200, 200]);
    expect(await thrice({ who: 'alice' })).toEqual([200, 200, 429]);
    expect(await thrice({ secret: 's' })).toEqual([200, 200, 429]);
  });

  test.each([
    ['an unknown rule', { rule: 'missing' }],
    ['a key that is an object', { rule: 'two', key: async () => ({}) }],
    ['a key that rejects', { rule: 'two', key: () => Promise.reject(new Error('no database')) }],
    ['a cost that throws beside it', { rule: 'two', key: () => Promise.reject(new Error()), cost: () => null.cost }],
    ['a skip that rejects', { rule: 'two', skip: () => Promise.reject(new Error()) }],
  ])('%s is a server error', async (_what, options) => {
    const { statuses, handled } = await setUp(TWO, options);
    expect([await statuses([], []), handled]).toEqual([[500, 500], []]);
  });

  test.each([{ rule: 'pool' }, { policy: 'all', system: true }])(
    'a permit lasts until the response ends or the caller goes: %j',
    async (options) => {
      const { weir, port, handled, statuses } = await setUp(POOL, options);
      expect(await statuses([], [], [], [])).toEqual([200, 200, 200, 200]);
      const socket = connectSocket(port, '127.0.0.1');
      socket.write('GET /api/hang HTTP/1.1\r\nHost: app.test\r\n\r\n'.repeat(2));
      await until('both are in flight', () => handled.length === 6);
      expect(await statuses([])).toEqual([429]);
      socket.destroy();
      await until('both permits are back', async () => (await free(weir)) === 2);
    },
  );

  test("a permit comes back after another limiter's refusal", async () => {
    const { weir, statuses } = await setUp(POOL, { rule: 'pool' }, { rule: 'two' });
    expect(await statuses([], [], [])).toEqual([200, 200, 429]);
    await until('both permits are back', async () => (await free(weir)) === 2);
  });

  test.each([
    [{ rule: 'two' }, { rule: 'many', headers: 'legacy' }],
    [
      { rule: 'two', headers: 'both' },
      { rule: 'many', headers: 'both' },
    ],
    [{ rule: 'many' }, { rule: 'two', headers: 'legacy' }],
  ])('of two limiters, the headers tell of the tighter: %j, %j', async (...layers) => {
    const { get } = await setUp(POOL, ...layers);
    for (const left of [1, 0, 0]) {
      const headers = Object.fromEntries((await get()).headers);
      expect(headers).toMatchObject({
        ratelimit: expect.stringContaining(`"two";r=${left};`),
        'ratelimit-policy': '"two";q=2;w=3600',
      });
      // The third is refused, perhaps before it reaches the limiter that sends these.
      if (left > 0) expect(headers).toMatchObject({ 'x-ratelimit-limit': '2', 'x-ratelimit-remaining': '1' });
    }
  });

  test('remaining is never more than the limit that is sent', async () => {
    const { get } = await setUp(
      { limits: { r: { limit: 5, per: '500ms', burst: 200 } } },
      { rule: 'r', headers: 'both' },
    );
    expect(Object.fromEntries((await get()).headers)).toMatchObject({
      'ratelimit-policy': '"r";q=10;w=1',
      ratelimit: expect.stringContaining('r=10;'),
      'x-ratelimit-limit': '5',
      'x-ratelimit-remaining': '5',
    });
  });

  test('system protection sheds without a charge, and each admitted request ends once, also on a hang-up', async () => {
    const rules = { limits: { five: { limit: 5, per: '1h' } }, system: { inFlight: 2 } };
    const { weir, port, handled, get, statuses } = await setUp(rules, { rule: 'five', system: true });
    const ends = [];
    const admit = weir.admit.bind(weir);
    weir.admit = () => {
      const admission = admit();
      return admission.allowed ? { ...admission, done: ends[ends.push(vi.fn(admission.done)) - 1] } : admission;
    };
    // Pipelined, so that the second response never gets the socket.
    const socket = connectSocket(port, '127.0.0.1');
    socket.write('GET /api/hang HTTP/1.1\r\nHost: app.test\r\n\r\n'.repeat(2));
    await until('both are in flight', () => handled.length === 2);
    const shed = await get();
    expect([shed.status, shed.headers.get('retry-after')]).toEqual([503, '1']);
    socket.destroy();
    const ended = () => ends.every((done) => done.mock.calls.length > 0);
    await until('both have ended', ended);
    expect(await statuses([], [], [], [])).toEqual([200, 200, 200, 429]);
    await until('all have ended', ended);
    expect(ends.map((done) => done.mock.calls.length)).toEqual([1, 1, 1, 1, 1, 1]);
  });
});

test('a caller who left before the middleware ran holds no place', async () => {
  const weir = await embed({ system: { inFlight: 1 } });
  let reached = false;
  const app = express()
    .use((request, response, next) => response.on('close', next) && request.socket.destroy())
    .use(expressLimit(weir, { system: true }), () => {
      reached = true;
    });
  const server = app.listen(0, '127.0.0.1');
  onTestFinished(() => Promise.all([server.close(), weir.close()]));
  await once(server, 'listening');
  await fetch(`http://127.0.0.1:${server.address().port}/`).catch(() => {});
  await until('it has passed', () => reached);
  expect(weir.admit().allowed).toBe(true);
});

test('a Fetch handler may answer with headers that cannot be changed, and be told the address', async () => {
  const weir = await embed({
    ...TWO,
    policies: { all: { trustedProxies: 'none', limits: [{ rule: 'two', by: 'ip' }] } },
  });
  onTestFinished(() => weir.close());
  const handler = limitFetch(weir, () => Response.redirect('http://app.test/b'), { address: (_, info) => info.peer });
  const { status, headers } = await handler(new Request('http://app.test/a'), { peer: '192.0.2.7' });
  expect([status, headers.get('location'), headers.has('ratelimit')]).toEqual([302, 'http://app.test/b', true]);
  expect((await weir.peek('two', '192.0.2.7')).remaining).toBe(1);
});

test("away from Node's server, a Fetch handler holds its place until it answers or its signal aborts", async () => {
  const weir = await embed({ system: { inFlight: 1 } });
  onTestFinished(() => weir.close());
  const handler = limitFetch(weir, ({ url }) => (url.endsWith('hang') ? new Promise(() => {}) : new Response()), {
    system: true,
  });
  const statusOf = async (path) => (await handler(new Request(`http://app.test/${path}`))).status;
  const caller = new AbortController();
  const hanging = new Request('http://app.test/hang', { signal: caller.signal });
  handler(hanging);
  expect(await statusOf('a')).toBe(503);
  caller.abort();
  expect([hanging.signal.aborted, await statusOf('a'), await statusOf('a')]).toEqual([true, 200, 200]);
});

test('options that would do nothing are refused at once', async () => {
  const started = embed(TWO);
  const weir = await started;
  onTestFinished(() => weir.close());
  expect(() => expressLimit(started)).toThrow(/awaited/);
  expect(() => expressLimit(weir, { rules: 'two' })).toThrow(/rules must be a list/);
  expect(() => expressLimit(weir, { rules: [{ rule: 'two', keys: 'a' }] })).toThrow(/"keys" is not a field/);
  expect(() => expressLimit(weir, { rules: [{ key: 'a' }] })).toThrow(/needs a name/);
  expect(() => expressLimit(weir, { rule: 'two', rules: ['two'] })).toThrow(/not both/);
  expect(() => expressLimit(weir, { rule: 'two', skip: true })).toThrow(/skip must be a function/);
  expect(() => expressLimit(weir, { key: 'a' })).toThrow(/key needs a rule/);
  expect(() => expressLimit(weir, { rule: 'two', policy: 'p' })).toThrow(/policy .* cannot go with rule/);
});

test.each([
  ['hono', (weir, handler) => new Hono().use(honoLimit(weir, { rule: 'pool' })).get('/', handler).fetch],
  ['fetch', (weir, handler) => limitFetch(weir, handler, { rule: 'pool' })],
])("away from Node's server, a permit lasts until the body ends, fails or is cancelled: %s", async (_, wrap) => {
  const weir = await embed(POOL);
  onTestFinished(() => weir.close());
  let source: ReadableStreamDefaultController;
  const start = (controller) => {
    source = controller;
  };
  const handler = wrap(weir, () => new Response(new ReadableStream({ start })));
  for (const end of [() => source.close(), () => source.error(new Error('lost')), ({ body }) => body.cancel()]) {
    const response = await handler(new Request('http://app.test/'));
    expect(await free(weir)).toBe(1);
    end(response);
    await until('the permit is back', async () => (await free(weir)) === 2);
  }
  await handler(new Request('http://app.test/', { method: 'HEAD' }));
  await until('the permit is back', async () => (await free(weir)) === 2);
});

test('gate renews a permit for as long as onEnd holds it, and no other', async () => {
  const weir = await embed({ limits: { pool: { concurrency: 2, expiresAfter: '1s' } } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  const releases = [];
  const options = { checks: [{ rule: 'pool', key: '' }] };
  await weir.gate(request('/', { onEnd: (release) => releases.push(release) }), options);
  await weir.gate(request('/'), options);
  await weir.advance('3s');
  expect(await free(weir)).toBe(1);
  releases[0]();
  expect((await weir.acquire('pool', '', { cost: 2 })).allowed).toBe(true);
});

test('an unknown option is named, and nothing is charged or called', async () => {
  const weir = await embed({ ...TWO, breakers: { b: {} } });
  onTestFinished(() => weir.close());
  const fn = vi.fn();
  const check = { rule: 'two', key: '' };
  await expect(weir.gate(request('/'), { checks: [check], header: 'none' })).rejects.toThrow('"header" is not');
  await expect(weir.gate(request('/'), { checks: [{ ...check, costs: 2 }] })).rejects.toThrow('"costs" is not');
  await expect(weir.gate(request('/'), 'site')).rejects.toThrow('not "site"');
  await expect(weir.protect('b', fn, { timeout: 5 })).rejects.toThrow('"timeout" is not');
  expect(() => protectCalls(weir, 'b', { retries: 1 })).toThrow('"retries" is not');
  const wrappers = [httpLimit, limitFetch].map((wrap) => (_, options) => wrap(weir, fn, options));
  for (const make of [expressLimit, fastifyLimit, honoLimit, grpcLimit, ...wrappers]) {
    expect(() => make(weir, { costs: 2 })).toThrow('"costs" is not');
    expect(() => make(weir, 3)).toThrow('not 3');
  }
  expect([fn.mock.calls, (await weir.peek('two', '', { cost: 2 })).allowed]).toEqual([[], true]);
});
