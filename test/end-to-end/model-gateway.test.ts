import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { getRequestListener } from '@hono/node-server';
import { expect, onTestFinished, test, vi } from 'vitest';
import { chunksOf } from '../../examples/model-gateway/chunks.js';
import { gateway } from '../../examples/model-gateway/gateway.js';
import { Provider } from '../../examples/model-gateway/provider.js';
import { embed } from '../../server/index.js';

const PATIENT = { timeout: 20_000, interval: 5 };

async function serve(listener): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Two workers on the example's rules. The clock stands still, so the key's usage is exactly what was settled. */
async function fleet(provider) {
  const weir = await embed('examples/model-gateway/weir.yaml', { clock: 'manual' });
  onTestFinished(() => weir.close());
  const providerUrl = await serve(provider);
  const clients = [weir.connect(), weir.connect()];
  const acquires = clients.map((client) => vi.spyOn(client, 'acquire'));
  const workers = await Promise.all(clients.map((c) => serve(getRequestListener(gateway(c, providerUrl).fetch))));
  const ask = ({ worker = 0, tenant = 'acme', maxTokens = 299, signal = undefined } = {}) =>
    fetch(`${workers[worker]}/completions`, {
      method: 'POST',
      headers: { Authorization: `Bearer ${tenant}-key` },
      body: JSON.stringify({ prompt: 'why', maxTokens }),
      signal,
    });
  const peek = () => weir.peek('model-tokens', 'large');
  const used = async () => 1000 - (await peek()).remaining;
  const asked = (count) => expect.poll(() => acquires.flatMap((spy) => spy.mock.calls).length, PATIENT).toBe(count);
  /** Moves the clock until the answers are in. */
  async function finish<T>(answers: Promise<T>[]): Promise<T[]> {
    let done = false;
    const all = Promise.all(answers).finally(() => {
      done = true;
    });
    await expect.poll(() => weir.advance(20).then(() => done), { ...PATIENT, interval: 10 }).toBe(true);
    return all;
  }
  return { weir, ask, peek, used, asked, finish };
}

const line = (usage: number) => `${JSON.stringify({ text: 'bla', usage })}\n`;

test('an answer streams through, and costs what the provider reported', async () => {
  const { ask, used } = await fleet(getRequestListener(new Provider().app.fetch));
  const usages = [];
  for await (const { usage } of chunksOf(await ask())) usages.push(usage);
  expect(usages.length).toBeGreaterThan(5);
  expect(await used()).toBe(usages.at(-1));
});

test.each(['caller', 'provider'])('a stream that the %s cuts short costs what it had used', async (side) => {
  let upstream: ServerResponse;
  const { ask, used } = await fleet((_, response) => {
    upstream = response;
    response.write(line(40));
  });
  const chunks = chunksOf(await ask());
  await chunks.next();
  expect(await used()).toBe(300);
  if (side === 'caller') {
    const writing = setInterval(() => upstream.write(line(40)), 5);
    onTestFinished(() => clearInterval(writing));
    await Promise.all([once(upstream, 'close'), chunks.return(undefined)]);
  } else {
    upstream.destroy();
    expect((await chunks.next()).value).toEqual({ error: 'the provider failed' });
  }
  await expect.poll(used, PATIENT).toBe(40);
});

test('a call that is malformed, too large or failed by the provider costs nothing', async () => {
  const { ask, used } = await fleet((_, response) => response.writeHead(500).end());
  expect((await ask({ tenant: 'nobody' })).status).toBe(401);
  expect((await ask({ maxTokens: -1 })).status).toBe(400);
  expect((await ask({ maxTokens: 5000 })).status).toBe(413);
  expect((await ask()).status).toBe(502);
  expect(await used()).toBe(0);
});

test("one worker's 429 holds the other back too, and both calls succeed after the pause", async () => {
  let calls = 0;
  const { weir, ask, peek, asked, finish } = await fleet((_, response) =>
    calls++ === 0 ? response.writeHead(429, { 'Retry-After': '2' }).end() : response.end(line(40)),
  );
  const first = ask();
  await asked(2);
  const second = ask({ worker: 1 });
  await asked(3);
  await weir.advance(1999);
  expect([(await peek()).reason, calls]).toEqual(['paused', 1]);
  expect((await finish([first, second])).map(({ status }) => status)).toEqual([200, 200]);
  expect(calls).toBe(3);
});

test('a paid call passes the batch calls that wait at another worker', async () => {
  const { weir, ask, asked } = await fleet((_, response) => response.end(line(300)));
  await weir.acquire('model-tokens', 'large', { cost: 1000 });
  const hangUp = new AbortController();
  const batch = Promise.allSettled(Array.from({ length: 20 }, () => ask({ tenant: 'indexer', signal: hangUp.signal })));
  await asked(20);
  const paid = ask({ worker: 1 });
  await asked(21);
  // Time for three calls of the 21.
  await weir.advance(110);
  expect((await paid).status).toBe(200);
  hangUp.abort();
  await batch;
});

test('the stand-in refuses an account in debt, and says for how long', async () => {
  const provider = new Provider();
  provider.spend(1_000_000);
  const response = await provider.app.request('/completions', { method: 'POST', body: '{"prompt":"why"}' });
  expect([response.status, provider.refused]).toEqual([429, 1]);
  expect(Number(response.headers.get('Retry-After'))).toBeGreaterThan(1);
});

test('the tour serves every tenant, and no call fails', async () => {
  const main = 'dist/examples/model-gateway/main.js';
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [main], { timeout: 50_000 });
  for (const tenant of ['acme', 'globex', 'indexer']) expect(stdout).toMatch(new RegExp(`${tenant} .* [1-9]\\d*%`));
  expect(stdout.match(/% .* 0$/gm), stdout).toHaveLength(8);
  expect(stderr).toBe('');
}, 60_000);
