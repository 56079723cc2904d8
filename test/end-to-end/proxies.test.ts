// Each proxy's example, in the real program.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { patient, send, startReverseProxy } from '../rig/reverse-proxies.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const token = 'a-client-token-for-this-test';
const hourly = (limit) => ({ limit, per: '1h' });
const message = 'Später {host} %[src] $host';
const rules = {
  limits: { two: hourly(2), many: hourly(100), ip: hourly(1), closed: hourly(0), busy: hourly(0) },
  policies: {
    site: {
      trustedProxies: 'none',
      user: { header: 'X-User' },
      deny: 'user:eve',
      limits: [
        { rule: 'two', match: { route: '/two' }, message },
        { rule: 'many', match: { route: '/crash' } },
        { rule: 'ip', match: { route: '/ip' }, by: 'ip' },
        { rule: 'closed', match: { route: '/closed', method: ['GET', 'POST'] } },
        { rule: 'closed', match: { header: { Host: 'closed.example' } } },
        { rule: 'busy', match: { route: '/büsy' }, status: 503 },
      ],
    },
  },
};
const FORGED = {
  'x-forwarded-uri': '/',
  'x-forwarded-method': 'PUT',
  'x-forwarded-host': 'a',
  'x-original-url': 'http://a/',
  'x-original-method': 'PUT',
  'weir-authorization': 'Bearer wrong',
};
const body = randomBytes(300_000).toString('hex');
const BODIES = [{ body }, { body, headers: { 'transfer-encoding': 'chunked' } }];

async function serve(listener) {
  const server = stage.keep(createServer({ maxHeaderSize: 2 ** 21 }, listener));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/** Resolves to the status, or to NaN if the proxy hangs up. */
async function sendRaw(front, head) {
  const socket = connect(front.split(':')[1], '127.0.0.1');
  socket.write(`${head}\r\nConnection: close\r\n\r\n`, 'latin1');
  return Number((await text(socket).catch(() => '')).split(' ')[1]);
}

const withToken = (config) =>
  patient(config)
    .replace('Weir-Authorization ""', `Weir-Authorization "Bearer ${token}"`)
    .replace('del-header Weir-Authorization', `set-header Weir-Authorization "Bearer ${token}"`)
    .replace(/# For a node with tokens, add .*/, `token: ${token}`);

let app: string;
const reached: string[] = [];
beforeAll(async () => {
  app = await serve(async (request, response) => {
    reached.push(request.url);
    if (request.url === '/crash') request.socket.destroy();
    else response.end(`${request.method} ${request.url} ${await text(request)}`);
  });
});

describe.each(['nginx', 'ingress-nginx', 'caddy', 'traefik', 'haproxy'])('behind %s', (name) => {
  let node: Awaited<ReturnType<Stage['node']>>;
  let front: string;
  beforeAll(async () => {
    node = await stage.node({ rules, clientToken: token });
    front = await startReverseProxy(name, node.httpAddress, app, withToken);
  });

  test('a request is charged once and arrives whole, and its caller gets the headers and then the refusal', async () => {
    const headers = (left) => ({
      'ratelimit-policy': '"two";q=2;w=3600',
      ratelimit: expect.stringMatching(`^"two";r=${left};t=\\d+$`),
    });
    for (const [i, options] of BODIES.entries()) {
      const answer = await send(front, '/two?a=%20b', options);
      expect(answer).toMatchObject({ status: 200, headers: headers(1 - i) });
      expect(answer.body === `POST /two?a=%20b ${body}`).toBe(true);
    }
    const refusal = await send(front, '/two');
    expect(refusal).toMatchObject({
      status: 429,
      body: `${message}\n`,
      headers: {
        ...headers(0),
        'retry-after': expect.stringMatching(/^3\d{3}$/),
        'content-type': 'text/plain; charset=utf-8',
      },
    });
    expect(Object.keys(refusal.headers).join()).not.toContain('weir');
  });

  test('a request under no limit gets no header, not even an empty one', async () => {
    const { status, headers } = await send(front, '/');
    expect([status, Object.keys(headers).filter((header) => /ratelimit|retry|weir/.test(header))]).toEqual([200, []]);
  });

  test("a limit's 503 is not taken for an outage, and a deny list gives 403", async () => {
    expect(await send(front, '/b%C3%BCsy')).toMatchObject({ status: 503, body: 'Service Unavailable\n' });
    expect(await send(front, '/', { headers: { 'x-user': 'eve' } })).toMatchObject({
      status: 403,
      body: 'Forbidden\n',
    });
  });

  test('a visitor chooses neither the path, the method, the host nor the address', async () => {
    const status = async (path, headers) => (await send(front, path, { headers: { ...FORGED, ...headers } })).status;
    expect(await status('/closed?policy=x&proxy=envoy&address=forwarded', {})).toBe(429);
    expect(await status('/', { host: 'closed.example' })).toBe(429);
    expect((await send(front, '/closed', { method: 'PUT' })).status).toBe(200);
    const from = (ip) => status('/ip', { 'x-forwarded-for': ip, 'x-real-ip': ip, forwarded: `for=${ip}` });
    expect([await from('192.0.2.1'), await from('192.0.2.2')]).toEqual([200, 429]);
  });

  test('no odd request passes for an outage', async () => {
    const get = 'GET /closed HTTP/1.1\r\nHost: a';
    const padding = (count, size) => Array.from({ length: count }, (_, i) => `\r\nx${i}: ${'x'.repeat(size)}`).join('');
    const heads = [
      ...['a?', 'a#', 'a:1?x', 'a/b', 'a\\b', '[', ''].map((host) => `GET /closed HTTP/1.1\r\nHost: ${host}`),
      ...['a?', 'a/b'].map((host) => `GET http://a/closed HTTP/1.1\r\nHost: ${host}`),
      ...['Expect: 100-continue', 'Expect: x', 'X: \x01', 'X: \xff', 'TE: x', 'Trailer: x'].map(
        (line) => `${get}\r\n${line}`,
      ),
      ...[
        [2, 7400],
        [4, 7000],
        [9, 7000],
        [12, 7000],
        [120, 7000],
        [97, 1],
        [5000, 1],
      ].map((size) => get + padding(...size)),
      ...[7000, 15_000, 27_000, 70_000].map((size) => `GET /closed?${'x'.repeat(size)} HTTP/1.1\r\nHost: a`),
      `GET /closed HTTP/1.1\r\nHost: ${'a'.repeat(27_000)}`,
      // Caddy escapes each byte, and so sends three times as much.
      `GET /closed/${'\xff'.repeat(27_000)}/.. HTTP/1.1\r\nHost: a`,
      'GET /closed?\xff HTTP/1.1\r\nHost: a',
      'GET /closed HTTP/1.0',
    ];
    for (const head of heads) {
      reached.length = 0;
      await sendRaw(front, head);
      expect(reached, head.slice(0, 80)).toEqual([]);
    }
    const headers = { connection: 'upgrade', upgrade: 'websocket', 'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==' };
    expect((await send(front, '/closed', { headers })).status).toBe(429);
  });

  test('a failure of the application is not taken for an outage', async () => {
    reached.length = 0;
    expect((await send(front, '/crash', { method: 'POST' })).status).toBe(502);
    expect(reached).toEqual(['/crash']);
  });

  test('the example works as it is with a node that has no token', async () => {
    const open = await startReverseProxy(name, (await stage.node({ rules })).httpAddress, app);
    const status = async (path) => (await send(open, path, { headers: { host: 'shop.example' } })).status;
    expect([await status('/'), await status('/closed')]).toEqual([200, 429]);
  });

  async function expectToPass(front) {
    for (const options of BODIES) {
      const answer = await send(front, '/closed?a', options);
      expect([answer.status, answer.body === `POST /closed?a ${body}`]).toEqual([200, true]);
    }
  }

  test('requests pass once the node refuses connections', async () => {
    await node.close();
    await expectToPass(front);
  });

  test('requests pass while the node hangs, and it is asked once for each', async () => {
    let asked = 0;
    const hung = await serve((request, response) => {
      if (JSON.stringify(request.headers).includes('/closed')) asked++;
      else response.writeHead(204).end();
    });
    await expectToPass(await startReverseProxy(name, hung, app, String));
    await expect.poll(() => asked, { timeout: 20_000 }).toBe(BODIES.length);
  });
});

test.each(['nginx', 'caddy', 'traefik', 'haproxy'])(
  'behind %s, a 503 that is no refusal passes, and a 401 does not',
  async (name) => {
    let status = 503;
    const failing = await serve((_, response) => response.writeHead(status).end('no'));
    const front = await startReverseProxy(name, failing, app);
    expect(await send(front, '/a')).toMatchObject({ status: 200, body: 'GET /a ' });
    status = 401;
    expect((await send(front, '/a')).status).toBe(401);
  },
);

test('ingress-nginx with no snippets gives 403 for every refusal, and 500 in an outage', async () => {
  const onlyUrl = (config) => {
    const annotations = Object.entries(parse(config).metadata.annotations).filter(([name]) => name.endsWith('url'));
    return stringify({ metadata: { annotations: Object.fromEntries(annotations) } });
  };
  const node = await stage.node({ rules });
  const front = await startReverseProxy('ingress-nginx', node.httpAddress, app, onlyUrl);
  const statuses = () =>
    Promise.all(['/', '/closed', '/b%C3%BCsy'].map(async (path) => (await send(front, path)).status));
  expect(await statuses()).toEqual([200, 403, 403]);
  await node.close();
  expect(await statuses()).toEqual([500, 500, 500]);
});
