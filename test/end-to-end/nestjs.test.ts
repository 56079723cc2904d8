// Real Nest applications on both platforms, compiled by tsc against the built package.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { NestFactory } from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { Limit, UsePolicies, WEIR, WeirGuard, WeirModule } from 'weir/nestjs';
import { until } from '../rig/servers.js';
import { PATIENCE_MS, Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

/** Inside the package, where its own name resolves. */
const BUILT = resolve(`dist/nestjs-fixtures-${process.pid}`);
let routes: typeof import('../fixtures/nestjs/routes.js');
let shop: typeof import('../fixtures/nestjs/shop.js');
beforeAll(async () => {
  const folder = 'test/fixtures/nestjs';
  execFileSync('node_modules/.bin/tsc', ['-p', folder, '--rootDir', folder, '--outDir', BUILT], { stdio: 'inherit' });
  [routes, shop] = await Promise.all([import(`${BUILT}/routes.js`), import(`${BUILT}/shop.js`)]);
});
afterAll(() => rmSync(BUILT, { recursive: true, force: true }));

const hourly = (limit) => ({ limit, per: '1h' });
const COUNTED = ['site', 'extra', 'a', 'b', 'c'];
const rules = {
  limits: {
    ...Object.fromEntries(COUNTED.map((name) => [name, hourly(20)])),
    one: hourly(1),
    exports: hourly(1),
    closed: hourly(0),
    strict: { ...hourly(20), onFailure: 'deny' },
    pool: { concurrency: 1, expiresAfter: '1h' },
  },
  policies: {
    site: {
      trustedProxies: 'none',
      limits: [
        { rule: 'site' },
        {
          rule: 'closed',
          by: 'ip',
          match: { route: '/api/plain', header: { 'X-Busy': '*' } },
          status: 503,
          message: 'Busy',
        },
      ],
    },
    extra: { limits: [{ rule: 'extra' }] },
  },
};

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('on %s', (_name, Adapter) => {
  async function listen(root) {
    const settings = { logger: false, abortOnError: false, forceCloseConnections: true };
    const app = stage.keep(await NestFactory.create(root, new Adapter(), settings));
    await app.setGlobalPrefix('api').listen(0, '127.0.0.1');
    const url = await app.getUrl();
    const get = (path, init) => fetch(`${url}/api${path}`, init);
    return { app, get, status: async (path, init) => (await get(path, init)).status };
  }

  async function start(options = {}) {
    const node = await stage.node({ rules });
    const weir = await stage.client(node.address);
    const used = async () => {
      const all = await Promise.all(COUNTED.map(async (rule) => [rule, (await weir.peek(rule, '', { cost: 0 })).used]));
      return Object.fromEntries(all.filter(([, count]) => count > 0));
    };
    return { node, weir, used, ...(await listen(routes.rootWith(WeirModule.forRoot({ client: weir, ...options })))) };
  }

  test("the manual's application", async () => {
    vi.stubEnv('WEIR_ADDRESS', (await stage.node({ rules })).address);
    const { app, get, status } = await listen(shop.ShopModule);
    // Its client has the default deadline, which a loaded machine may miss.
    await until('it has the rules', async () => (await get('')).headers.has('ratelimit'));
    expect((await get('/health')).headers.has('ratelimit')).toBe(false);
    const post = (tenant) => status(`/${tenant}/exports`, { method: 'POST' });
    await until('a second export is refused', async () => (await post('acme')) === 429);
    expect(await post('globex')).toBe(201);
    const close = vi.spyOn(app.get(WEIR), 'close');
    await app.close();
    expect(close).toHaveBeenCalledOnce();
  });

  test.each([
    ['/plain', { site: 1 }],
    ['/client', { site: 1, a: 1 }],
    ['/stacked', { site: 1, a: 1, b: 1, c: 3 }],
    ['/chosen', { extra: 1 }],
    ['/user', { site: 1 }],
    ['/limited/plain', { extra: 1, a: 1 }],
    ['/limited/more', { site: 1, a: 1, b: 1 }],
    ['/limited/skipped', {}],
    ['/child/plain', { extra: 1, a: 1, c: 1 }],
    ['/free/plain', {}],
    ['/free/own', { b: 1 }],
  ])('%s is charged to %j', async (path, expected) => {
    const { status, used } = await start({ policy: 'site' });
    expect([await status(path), await used()]).toEqual([200, expected]);
  });

  if (Adapter === ExpressAdapter) {
    test('a request that one handler passes to another is charged once to each limit of both', async () => {
      const { status, used } = await start({ policy: 'site' });
      expect([await status('/relay/second'), await used()]).toEqual([200, { site: 1, a: 1, b: 1 }]);
    });
  }

  test("the module's rule gives way to chosen policies, and its skip covers the decorators", async () => {
    const { status, used } = await start({ rule: 'c', cost: 2, skip: (request) => request.headers.internal });
    await Promise.all([status('/plain'), status('/chosen'), status('/stacked', { headers: { internal: '1' } })]);
    expect(await used()).toEqual({ c: 2, extra: 1 });
  });

  test('callers get the headers of the tightest limit, and the status and message of a refusal', async () => {
    const { get } = await start({ headers: 'both' });
    expect(Object.fromEntries((await get('/user')).headers)).toMatchObject({
      'ratelimit-policy': '"one";q=1;w=3600',
      'x-ratelimit-remaining': '0',
    });
    const refusal = await get('/user');
    expect([refusal.status, await refusal.json()]).toEqual([429, { statusCode: 429, message: 'Too Many Requests' }]);
    expect(refusal.headers.get('retry-after')).toMatch(/^3\d{3}$/);
    const busy = await get('/plain', { headers: { 'x-busy': '1' } });
    expect([busy.status, await busy.json()]).toEqual([503, { statusCode: 503, message: 'Busy' }]);
  });

  test('an exception filter words a refusal, and a fault is a 500', async () => {
    const { get, status } = await start();
    const own = await get('/own');
    expect([own.status, await own.text(), own.headers.get('ratelimit')]).toEqual([418, 'no closed', '"closed";r=0']);
    expect(await status('/unknown')).toBe(500);
  });

  test('with no global guard, WeirGuard limits its routes after authentication', async () => {
    const { status, used } = await start({ globalGuard: false });
    expect([await status('/stacked'), await used()]).toEqual([200, {}]);
    const as = (authorization) => status('/user', { headers: { authorization } });
    expect([await as('alice'), await as('bob'), await as('alice')]).toEqual([200, 200, 429]);
  });

  test('a permit is released when the handler answers, when it throws, and when the caller leaves', async () => {
    const { status, weir } = await start();
    const released = () => until('the permit is free', async () => (await weir.peek('pool')).allowed);
    const entered = () => until('the handler runs', () => routes.waiting.length === 1);
    const first = status('/pool');
    await entered();
    expect(await status('/pool')).toBe(429);
    routes.waiting.pop()();
    expect(await first).toBe(200);
    await released();
    expect(await status('/pool-fails')).toBe(500);
    await released();
    const leaving = new AbortController();
    status('/pool', { signal: leaving.signal }).catch(() => {});
    await entered();
    leaving.abort();
    await released();
    routes.waiting.pop()();
  });

  test('refundIf sees the final status', async () => {
    const { status, weir } = await start();
    expect(await status('/login/good')).toBe(200);
    await until('it is refunded', async () => (await weir.peek('one')).allowed);
    expect([await status('/login/bad'), await status('/login/good')]).toEqual([401, 429]);
  });

  test("in an outage each rule's onFailure decides", async () => {
    const { node, status } = await start();
    expect(await status('/strict')).toBe(200);
    await node.close();
    await until('the outage is felt', async () => (await status('/strict')) === 503);
    expect([await status('/plain'), await status('/own')]).toEqual([200, 418]);
  });

  test('forRootAsync injects, and passes on the options of connect', async () => {
    const token = 'a-client-token-for-this-test';
    const { address } = await stage.node({ rules, clientToken: token });
    const config = { module: class {}, providers: [{ provide: 'token', useValue: token }], exports: ['token'] };
    const weir = WeirModule.forRootAsync({
      imports: [config],
      inject: ['token'],
      useFactory: async (token) => ({
        address,
        connect: { token, deadlineMs: PATIENCE_MS, connectTimeoutMs: PATIENCE_MS },
      }),
    });
    expect(await (await listen(routes.rootWith(weir))).status('/own')).toBe(418);
  });

  test('a client that was given stays open, and other transports pass unless they are decorated', async () => {
    const { app, weir } = await start();
    const activate = (handler) => {
      const context = new ExecutionContextHost([], class {}, handler);
      context.setType('rpc');
      return app.get(WeirGuard).canActivate(context);
    };
    expect(await activate(() => {})).toBe(true);
    const decorated = () => {};
    Limit({ rule: 'a' })({}, 'decorated', { value: decorated });
    await expect(activate(decorated)).rejects.toThrow('for HTTP routes, not rpc');
    await app.close();
    expect(await weir.acquire('a')).toMatchObject({ allowed: true, degraded: false });
  });
});

test.each([
  [{}, 'either address or client'],
  [{ address: '127.0.0.1', client: {} }, 'either address or client'],
  [{ client: Promise.resolve() }, 'awaited'],
  [{ client: {}, connect: {} }, 'connect goes with address'],
  [{ address: '127.0.0.1', polcy: 'a' }, 'polcy'],
  [{ address: '127.0.0.1', globalGuard: 'no' }, 'true or false'],
  [{ address: '127.0.0.1', onRefused() {} }, 'exception filter'],
])('the module refuses %j at the start', async (options, cause) => {
  const root = routes.rootWith(WeirModule.forRoot(options));
  await expect(NestFactory.create(root, { logger: false, abortOnError: false })).rejects.toThrow(cause);
});

test('a decorator refuses bad options where it stands', () => {
  expect(() => Limit({ policy: 'a' })).toThrow('@UsePolicies');
  expect(() => Limit({ rule: 'a', kye: 'b' })).toThrow('kye');
  expect(() => UsePolicies()).toThrow('one or more names');
  expect(() => UsePolicies(['a'])).toThrow('one or more names');
});

test.each([
  ['CommonJS', 'require', []],
  ['the form for bundlers', 'import', ['--conditions=module']],
])("as %s, a refusal is of the application's own Nest", (_form, load, flags) => {
  const script = `Promise.all([${load}('weir/nestjs'), ${load}('@nestjs/common')])
    .then(([weir, nest]) => console.log(weir.LimitException.prototype instanceof nest.HttpException))`;
  expect(execFileSync(process.execPath, [...flags, '-e', script], { encoding: 'utf8' })).toBe('true\n');
});
