// The forms in which proxies ask forward-auth, with no proxy. test/end-to-end/proxies.test.ts runs the real ones.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { send } from '../rig/reverse-proxies.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const hourly = (limit) => ({ limit, per: '1h' });
const rules = {
  limits: { one: hourly(1), closed: hourly(0), other: hourly(0) },
  policies: {
    'shop/site': {
      trustedProxies: '10.0.0.0/8',
      deny: ['192.0.2.66', '2001:db8::66'],
      limits: [
        { rule: 'one', match: { route: '/one', method: 'POST', header: { Host: 'shop.example' } }, message: 'Später' },
        { rule: 'closed', match: { route: ['/closed', '/healthz', '/acquire'] } },
        { rule: 'closed', match: { route: '/busy' }, status: 503 },
      ],
    },
    admin: { limits: [{ rule: 'other', match: { route: '/admin' } }] },
  },
};

let http: string;
beforeAll(async () => {
  http = (await stage.node({ rules })).httpAddress;
});

describe("Envoy's ext_authz", () => {
  const prefix = /path_prefix: (\S+)/.exec(readFileSync('examples/envoy/ext-authz.yaml', 'utf8'))[1];
  /** What Envoy 1.40 sent under examples/envoy/ext-authz.yaml, with the visitor's method, path and other headers. */
  const SENT = {
    host: 'shop.example',
    'content-length': '0',
    'x-envoy-external-address': '127.0.0.5',
    'x-forwarded-for': '127.0.0.5',
    'x-forwarded-proto': 'http',
    'x-request-id': '4ce8fe01-a8d6-4478-9c3f-1447b41c8d1b',
    'x-envoy-internal': 'true',
    'x-envoy-expected-rq-timeout-ms': '1000',
  };
  const ask = (path, { method = 'GET', headers = {}, url = prefix } = {}) =>
    send(http, url + path, { method, headers: { ...SENT, ...headers } });

  test('consent is a 200, and the method, path and host are those of the question', async () => {
    const headers = { 'ratelimit-policy': '"one";q=1;w=3600' };
    expect(await ask('/one?a=1', { method: 'POST' })).toMatchObject({ status: 200, body: '', headers });
    expect(await ask('/one', { method: 'POST' })).toMatchObject({ status: 429, body: 'Später\n', headers });
    expect((await ask('/one')).status).toBe(200);
    expect((await ask('/one', { method: 'POST', headers: { host: 'other.example' } })).status).toBe(200);
  });

  test('no refusal is a 5xx, which Envoy would take for an outage', async () => {
    expect(await ask('/busy')).toMatchObject({
      status: 429,
      body: 'Service Unavailable\n',
      headers: { 'weir-status': '503' },
    });
  });

  test.each([
    ...['/closed?policy=admin', '/closed?proxy=ingress-nginx&refuse=403', '/closed?&proxy=envoy/', '//closed'],
    ...[
      '/../../../healthz',
      '/%2e%2e/%2e%2e/acquire',
      '/..\\..\\..\\healthz',
      '/../policy=admin&proxy=envoy/../closed',
    ],
  ])('the path %s chooses no option and no other route', async (path) => {
    const headers = { 'x-forwarded-uri': '/', 'x-original-url': 'http://a/' };
    expect(await ask(path, { headers })).toMatchObject({ status: 429, headers: { ratelimit: '"closed";r=0' } });
  });

  test('other options come first', async () => {
    const url = '/v1/forward-auth/policy=shop/site&proxy=envoy';
    expect([(await ask('/admin', { url })).status, (await ask('/closed', { url })).status]).toEqual([200, 429]);
    expect(
      await ask('/closed', { url: '/v1/forward-auth/proxy=envoy&policy=admin', headers: { host: 'localhost' } }),
    ).toMatchObject({ status: 400, body: expect.stringContaining('last option') });
  });

  test("the address is the one that Envoy appended to the visitor's", async () => {
    const from = async (hops) => (await ask('/', { headers: { 'x-forwarded-for': hops } })).status;
    expect([await from('192.0.2.66,127.0.0.5'), await from('192.0.2.9,192.0.2.66')]).toEqual([200, 403]);
  });
});

test.each([
  [431, 'X: x'],
  [400, 'X: \x01'],
])('a proxy that is still writing gets its %i, and no reset that it would take for an outage', async (status, line) => {
  const socket = connect({ port: http.split(':')[1], host: '127.0.0.1', allowHalfOpen: true });
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk));
  socket.write(`GET /v1/forward-auth HTTP/1.1\r\nHost: localhost\r\n${line}${'x'.repeat(70_000)}`);
  await once(socket, 'end');
  // The first write to a closed socket brings the reset, and only a later one fails.
  for (let i = 0; i < 5; i++) await promisify(socket.write).call(socket, 'x'.repeat(20_000));
  await once(socket.end('\r\n\r\n'), 'close');
  expect(chunks.join('')).toContain(`HTTP/1.1 ${status} `);
});

describe('Forwarded', () => {
  const ask = (options, headers) =>
    send(http, `/v1/forward-auth${options}`, {
      headers: { 'x-forwarded-uri': '/', 'x-forwarded-method': 'GET', ...headers },
    });

  test.each([
    ['for=192.0.2.66', true],
    ['proto=https; For="192.0.2.66:4711";by=192.0.2.1', true],
    ['for="[2001:db8::66]:4711"', true],
    ['for=192.0.2.1, for=192.0.2.66, for=10.0.0.2;proto=http,for=10.0.0.1', true],
    [['for=192.0.2.1', 'for=192.0.2.66'], true],
    ['for="192.0.2.1, for=192.0.2.66', true],
    ['x="\\, for="192.0.2.66"', true],
    ['for=192.0.2.66;host="a,for=192.0.2.1;x=\\";for=192.0.2.1"', true],
    ['for=192.0.2.66;host="a\\\\"', true],
    [`${'for=192.0.2.1,'.repeat(1000)}for=192.0.2.66`, true],
    ['for=192.0.2.66, for=192.0.2.1', false],
    ['for=192.0.2.66, for=_hidden', false],
    ['for=192.0.2.66, proto=https', false],
    ['for="192.0.2.1,192.0.2.66"', false],
    ['"', false],
  ])('case %# is read from the right, past trusted proxies', async (forwarded, denied) => {
    const other = denied ? '192.0.2.1' : '192.0.2.66';
    expect((await ask('/address=forwarded', { forwarded, 'x-forwarded-for': other })).status).toBe(denied ? 403 : 204);
  });

  test('it is read only if the path says so, and nothing stands in for it', async () => {
    const headers = { forwarded: 'for=192.0.2.1', 'x-forwarded-for': '192.0.2.66' };
    for (const options of ['', '?address=forwarded']) expect((await ask(options, headers)).status).toBe(403);
    expect((await ask('', { forwarded: 'for=192.0.2.1' })).body).toContain('must set X-Forwarded-For');
    expect((await ask('/address=forwarded', { 'x-forwarded-for': '192.0.2.1' })).body).toContain('must set Forwarded');
  });
});

test.each([
  ['proxy=apache', {}, 'proxy must be ingress-nginx or envoy'],
  ['address=x-real-ip', {}, 'address must be x-forwarded-for or forwarded'],
  ['proxy=envoy', {}, 'path must follow'],
  ['proxy=ingress-nginx', { 'x-forwarded-uri': '/' }, 'must set X-Original-URL'],
  ['proxy=ingress-nginx', { 'x-original-url': 'http://a/' }, 'must set X-Original-Method'],
  ['proxy=ingress-nginx', { 'x-original-url': 'http://a?/closed' }, 'a scheme, a host and a path'],
])('%s with %j is an error that names its cause', async (options, headers, cause) => {
  expect(await send(http, `/v1/forward-auth/${options}`, { headers })).toMatchObject({
    status: 400,
    body: expect.stringContaining(cause),
  });
});
