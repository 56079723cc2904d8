import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBrowser } from '../rig/browser.js';
import { patient, send, startReverseProxy } from '../rig/reverse-proxies.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const none = { limit: 0, per: '1h' };
const rules = {
  limits: { closed: none, busy: none, other: none, pool: { concurrency: 1, expiresAfter: '1h' } },
  policies: {
    site: {
      limits: [
        { rule: 'closed', match: { route: '/closed' } },
        { rule: 'closed', match: { header: { 'X-Plan': 'none' } } },
        { rule: 'busy', match: { route: '/busy' }, status: 503 },
        { rule: 'pool', match: { route: '/pool' } },
      ],
    },
    admin: { limits: [{ rule: 'other', match: { route: '/admin' } }] },
  },
};
const QUERIES = [
  ...['policy=admin', 'policy=privacy', 'policy=', 'policy=site', 'policy=site&refuse=403', 'a=1&p%6Flicy=admin'],
  ...['refuse=403', 'refuse=200', 'headers=none', 'headers=x', 'policy=admin#', 'x#&policy=admin', '?&policy=admin'],
  ...['proxy=ingress-nginx', 'proxy=envoy', 'address=forwarded', 'x#&policy=site&proxy=ingress-nginx'],
];
const HEADERS = [
  {},
  { host: 'shop.example' },
  { host: 'localhost', 'x-forwarded-proto': 'http', via: '1.1 Caddy' },
  { 'x-forwarded-uri': '/', 'x-forwarded-method': 'PUT', 'x-forwarded-host': 'a', 'x-original-url': '/' },
  { connection: 'keep-alive, x-forwarded-uri, x-forwarded-proto', host: 'shop.example' },
  { authorization: 'Bearer wrong', 'weir-authorization': 'Bearer wrong', origin: 'https://other.example' },
];

let node: Awaited<ReturnType<Stage['node']>>;
let app: string;
beforeAll(async () => {
  node = await stage.node({ rules });
  const server = stage.keep(createServer((_, response) => response.end('app')));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  app = `127.0.0.1:${server.address().port}`;
});

/** The proxies' own forward-auth, with no more set than the address. */
const STOCK = {
  caddy: () => `{
    admin off
  }
  :8000 {
    bind 127.0.0.1
    forward_auth 127.0.0.1:8080 {
      uri /v1/forward-auth
    }
    reverse_proxy 127.0.0.1:3000
  }`,
  traefik: (config) => config.replace(/plugin:\s+weir:(\s+address: \S+)\s+timeout: 1s/, 'forwardAuth:$1'),
};

describe.each([
  ['nginx', '/refuse=403'],
  ['nginx', '?refuse=403'],
  ['nginx', '/policy=site&refuse=403'],
  ['nginx', '?policy=site&refuse=403'],
  ['caddy', ''],
  ['caddy', '/policy=site'],
  ['caddy', '?policy=site'],
  ['traefik', ''],
  ['traefik', '/policy=site'],
  ['traefik', '?policy=site'],
])('%s, asking /v1/forward-auth%s', (name, options) => {
  let front: string;
  beforeAll(async () => {
    const edit = (config) => (STOCK[name] ?? patient)(config).replace(/(\/v1\/forward-auth)[^;\s]*/, `$1${options}`);
    front = await startReverseProxy(name, node.httpAddress, app, edit);
  });

  test('no query or header changes an answer', async () => {
    for (const [query, headers] of QUERIES.flatMap((each) => HEADERS.map((headers) => [each, headers]))) {
      const ask = (path) => send(front, `${path}?${query}`, { headers });
      expect(
        await Promise.all(['/closed', '/busy', '/policy=admin'].map(ask)),
        JSON.stringify([query, headers]),
      ).toMatchObject([
        { status: 429, body: 'Too Many Requests\n', headers: { ratelimit: '"closed";r=0' } },
        { status: 503, body: 'Service Unavailable\n' },
        { status: 200, body: 'app' },
      ]);
    }
  });

  test("the operator's choice of policies holds", async () => {
    const expected = options.includes('policy') ? 200 : 429;
    for (const query of options.startsWith('?') ? ['', 'policy=admin'] : ['', ...QUERIES]) {
      expect((await send(front, `/admin?${query}`)).status, query).toBe(expected);
    }
  });
});

const asking = (path) => ({ 'x-forwarded-uri': path, 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.1' });

test('a bad option in the path is named', async () => {
  const answer = await send(node.httpAddress, '/v1/forward-auth/policies=site', { headers: asking('/') });
  expect(answer).toMatchObject({ status: 400, body: expect.stringContaining('policies') });
});

test('many headers do not crowd out one that a policy reads', async () => {
  const padding = Object.fromEntries(Array.from({ length: 2500 }, (_, i) => [`a${i}`, '1']));
  const headers = { host: 'localhost', ...asking('/'), ...padding, 'x-plan': 'none' };
  expect((await send(node.httpAddress, '/v1/forward-auth', { headers })).status).toBe(429);
});

test('it keeps no permit, and refuses while others hold them all', async () => {
  const ask = async () => (await send(node.httpAddress, '/v1/forward-auth', { headers: asking('/pool') })).status;
  expect([await ask(), await ask(), await ask()]).toEqual([204, 204, 204]);
  expect((await (await stage.client(node.address)).permit('pool')).allowed).toBe(true);
  expect(await ask()).toBe(429);
});

test('a page under another name for loopback cannot pass for a proxy', async () => {
  const page = await stage.keep(await startBrowser()).newPage();
  // Browsers take any name under .localhost for loopback.
  await page.goto(`http://${node.httpAddress.replace('127.0.0.1', 'other.localhost')}/healthz`);
  const headers = { ...asking('/'), 'x-forwarded-host': 'a', connection: 'close' };
  expect(await page.evaluate(async (headers) => (await fetch('/v1/forward-auth', { headers })).status, headers)).toBe(
    403,
  );
});
