import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Limiter } from '../../client/limits/limiter.js';
import { MAX_BODY_BYTES } from '../../server/transport/http/json.js';
import { patient, send, startReverseProxy } from '../rig/reverse-proxies.js';
import { until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const hourly = (limit) => ({ limit, per: '1h' });
const rules = {
  limits: { api: hourly(10), search: hourly(1), busy: hourly(0), keyed: hourly(1), ip: hourly(1) },
  policies: {
    p: {
      trustedProxies: 'none',
      apiKey: { header: 'Authorization' },
      deny: ['user:eve'],
      user: { header: 'X-User' },
      limits: [
        { rule: 'search', match: { route: '/search.html', method: 'POST' }, message: 'Später <b>$host</b>' },
        { rule: 'busy', match: { route: '/büsy' }, status: 503 },
        { rule: 'keyed', by: 'apiKey' },
        { rule: 'ip', by: 'ip', match: { route: '/ip' }, ban: { after: 2, within: '1m', for: '2h' } },
      ],
    },
  },
};

describe('JSON', () => {
  let http: string;
  beforeAll(async () => {
    http = (await stage.node({ rules })).httpAddress;
  });
  const post = async (name, message) =>
    JSON.parse((await send(http, `/v1/${name}`, { body: JSON.stringify(message) })).body);
  const checks = [{ rule: 'api', key: 'untouched' }];
  const valid = JSON.stringify({ checks });

  test('a check is charged, refused and settled', async () => {
    const check = { rule: 'api', key: 'a', cost: 10 };
    const { allowed, remaining, chargedAt } = await post('acquire', { checks: [check] });
    expect([allowed, remaining]).toEqual([true, 0]);
    expect(await post('acquire', { checks: [check], max_wait_ms: 1 })).toMatchObject({
      allowed: false,
      reason: 'over-limit',
    });
    await post('report', { settlements: [{ ...check, charged: 10, chargedAt, cost: 4 }] });
    expect(await post('acquire', { checks: [{ ...check, cost: 1 }] })).toMatchObject({ allowed: true, remaining: 5 });
  });

  test.each([
    [{ body: '{' }, 400, 'JSON'],
    [{ body: JSON.stringify({ checks, peak: true }) }, 400, 'peak'],
    [{ body: JSON.stringify({ checks, peek: 'false' }) }, 400, 'peek'],
    [{ body: '{"checks":[{"rule":"nope"}]}' }, 404, 'unknown rule'],
    [{ body: valid.padEnd(MAX_BODY_BYTES + 1) }, 413, 'bytes'],
    [{}, 405, 'POST'],
    [{ body: valid, headers: { origin: 'https://other.example' } }, 403, 'web page'],
    [{ body: valid, headers: { host: 'other.example' } }, 403, 'localhost'],
  ])('bad request %# is refused and charges nothing', async (options, status, cause) => {
    expect(await send(http, '/v1/acquire', options)).toMatchObject({ status, body: expect.stringContaining(cause) });
    expect(await post('acquire', { checks: [{ ...checks[0], cost: 10 }], peek: true })).toMatchObject({
      allowed: true,
    });
  });

  test("forward-auth gives its checks the policy's tenant and priority", async () => {
    const { httpAddress } = await stage.node({
      rules: {
        limits: { api: { ...hourly(10), priorities: { paid: '90%', batch: '10%' } } },
        policies: { p: { trustedProxies: 'none', tenant: 'ip', priority: 'paid', limits: [{ rule: 'api' }] } },
      },
    });
    const decide = vi.spyOn(Limiter.prototype, 'decide');
    onTestFinished(() => decide.mockRestore());
    const headers = { 'x-forwarded-uri': '/', 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.1' };
    expect(await send(httpAddress, '/v1/forward-auth', { headers })).toMatchObject({ status: 204 });
    expect(decide.mock.calls[0]![0]).toMatchObject([{ tenant: '192.0.2.1', priority: 'paid' }]);
  });

  test('forward-auth answers with the status itself, and needs its headers', async () => {
    const headers = { 'x-forwarded-uri': '/b%C3%BCsy', 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.1' };
    expect(await send(http, '/v1/forward-auth', { headers })).toMatchObject({
      status: 503,
      body: 'Service Unavailable\n',
    });
    expect(await send(http, '/v1/forward-auth')).toMatchObject({ status: 400 });
    expect(await send(http, '/v1/forward-auth?policy=nope', { headers })).toMatchObject({ status: 404 });
  });
});

describe('behind nginx', () => {
  const token = 'a-client-token-for-this-test';
  let node: Awaited<ReturnType<Stage['node']>>;
  let front: string;

  beforeAll(async () => {
    node = await stage.node({ rules, clientToken: token });
    const app = stage.keep(
      createServer({ maxHeaderSize: 65_536 }, async (req, res) => res.end(`app ${await text(req)}`)),
    );
    await once(app.listen(0, '127.0.0.1'), 'listening');
    front = await startReverseProxy('nginx', node.httpAddress, `127.0.0.1:${app.address().port}`, (config) =>
      patient(config).replace('Weir-Authorization ""', `Weir-Authorization "Bearer ${token}"`),
    );
  });

  test('the node itself needs a token', async () => {
    for (const name of ['acquire', 'report', 'forward-auth', 'forward-auth/refuse=403']) {
      expect(await send(node.httpAddress, `/v1/${name}`, { body: '{}' })).toMatchObject({ status: 401 });
    }
  });

  test('a caller gets the application, and then a 429 with its headers and message', async () => {
    const policy = {
      'ratelimit-policy': '"search";q=1;w=3600',
      ratelimit: expect.stringMatching(/^"search";r=0;t=\d+$/),
    };
    expect(await send(front, '/search.html', { body: 'q' })).toMatchObject({
      status: 200,
      body: 'app q',
      headers: policy,
    });
    const padding = Object.fromEntries(['a', 'b', 'c'].map((name) => [name, 'x'.repeat(7000)]));
    expect(await send(front, '//SEARCH.html?x', { body: 'q', headers: padding })).toMatchObject({
      status: 429,
      body: 'Später <b>$host</b>\n',
      headers: {
        ...policy,
        'retry-after': expect.stringMatching(/^3\d{3}$/),
        'content-type': 'text/plain; charset=utf-8',
      },
    });
  });

  test('503 and 403 arrive as they are', async () => {
    const busy = await send(front, Buffer.from('/büsy').toString('latin1'));
    expect([busy.status, busy.body, busy.headers['retry-after']]).toEqual([503, 'Service Unavailable\n', undefined]);
    expect(await send(front, '/', { headers: { 'x-user': 'eve' } })).toMatchObject({
      status: 403,
      body: 'Forbidden\n',
    });
  });

  test("the key is the caller's Authorization, not the node's token", async () => {
    const statuses = [];
    for (const key of 'aba')
      statuses.push((await send(front, '/', { headers: { authorization: `Bearer ${key}` } })).status);
    expect(statuses).toEqual([200, 200, 429]);
  });

  test('a forged X-Forwarded-For escapes neither the limit nor the ban', async () => {
    const forged = async (i) => (await send(front, '/ip', { headers: { 'x-forwarded-for': `192.0.2.${i}` } })).status;
    expect([await forged(1), await forged(2), await forged(3)]).toEqual([200, 429, 429]);
    await until('it is banned', async () => (await send(front, '/')).headers['retry-after'] > 7000);
  });

  test('with no node, requests pass', async () => {
    await node.close();
    expect(await send(front, '/ip', { body: 'q' })).toMatchObject({ status: 200, body: 'app q' });
  });
});
