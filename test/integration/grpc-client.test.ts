import { once } from 'node:events';
import { Metadata, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { protectCalls } from '../../client/adapters/grpc-client.js';
import { embed } from '../../server/index.js';
import { startEcho } from '../rig/echo.js';
import { until } from '../rig/servers.js';

const TRIPPY = { failureRate: '50%', minCalls: 4, openFor: '1h' };
const RETRY = { minCalls: 1000, retry: { attempts: 3, backoff: '1ms' } };

/** A request is a list of what each attempt gets: a status code, `ok` or `hang`. */
async function setUp(spec, options = {}, limits = {}) {
  const weir = await embed({ limits, breakers: { echo: spec } });
  const calls = [];
  const turn = (call) => {
    const plan = call.request.split(' ');
    return plan[calls.push(call) - 1] ?? plan.at(-1);
  };
  const unary = (call, answer) => {
    const step = turn(call);
    call.sendMetadata(Metadata.fromHttp2Headers({ attempt: `${calls.length}` }));
    if (step === 'ok') answer(null, `hello ${call.metadata.get('who')}`);
    else if (step !== 'hang') answer({ code: status[step], details: step });
  };
  const handlers = {
    get: unary,
    put: unary,
    list(call) {
      const step = turn(call);
      if (step in status) return call.emit('error', { code: status[step] });
      for (let i = 0; i < 100; i++) call.write(`${i}`);
      if (step === 'ok') call.end();
      if (step === 'break') call.emit('error', { code: status.UNAVAILABLE });
    },
    upload: async (call, answer) => answer(null, (await call.toArray()).join()),
    chat: (call) => call.on('data', (text) => call.write(text.toUpperCase())).on('end', () => call.end()),
  };
  const { client, stop } = await startEcho(handlers, { client: [protectCalls(weir, 'echo', options)] });
  onTestFinished(() => Promise.all([stop(), weir.close()]));
  const ask = (method, request, callOptions = {}) =>
    new Promise((resolve) => client[method](request, callOptions, (error, text) => resolve(error ?? text)));
  return { weir, client, calls, ask };
}

test('failures open the breaker, which then answers UNAVAILABLE with retry info and sends nothing', async () => {
  const { ask, calls, client, weir } = await setUp(TRIPPY);
  for (let i = 0; i < 4; i++) expect(await ask('get', 'INTERNAL')).toMatchObject({ code: status.INTERNAL });
  await until('it opens', () => weir.breakerState('echo') === 'open');
  const refusal = await ask('get', 'ok');
  expect([refusal.code, ...refusal.metadata.get('weir-reason')]).toEqual([status.UNAVAILABLE, 'breaker-open']);
  expect(Number(refusal.metadata.get('grpc-retry-pushback-ms'))).toBeGreaterThan(60_000);
  await expect(client.list('ok').toArray()).rejects.toMatchObject({ code: status.UNAVAILABLE });
  expect(calls).toHaveLength(4);
});

test.each(['NOT_FOUND', 'INVALID_ARGUMENT', 'RESOURCE_EXHAUSTED'])('%s opens no breaker', async (name) => {
  const { ask } = await setUp(TRIPPY);
  for (let i = 0; i < 10; i++) expect(await ask('get', name)).toMatchObject({ code: status[name], details: name });
});

test('failureCodes and key choose what counts, and where', async () => {
  const { ask, weir } = await setUp(TRIPPY, { failureCodes: [status.NOT_FOUND], key: (path) => path });
  for (let i = 0; i < 4; i++) await ask('get', 'NOT_FOUND');
  await until('it opens', () => weir.breakerState('echo', '/test.Echo/Get') === 'open');
  expect(await ask('put', 'ok')).toBe('hello ');
});

test("an idempotent method is retried with its metadata, and the caller sees the last attempt's headers", async () => {
  const { client } = await setUp(RETRY, { idempotent: ['/test.Echo/Get'] });
  const headers = [];
  const text = await new Promise((resolve) =>
    client
      .get('UNAVAILABLE UNAVAILABLE ok', Metadata.fromHttp2Headers({ who: 'alice' }), (_, text) => resolve(text))
      .on('metadata', (metadata) => headers.push(...metadata.get('attempt'))),
  );
  expect([text, headers]).toEqual(['hello alice', ['3']]);
});

test.each([
  ['put', 'UNAVAILABLE'],
  ['get', 'INTERNAL'],
])('%s is not retried after %s', async (method, name) => {
  const { ask, calls } = await setUp(RETRY, { idempotent: ['/test.Echo/Get'] });
  expect([(await ask(method, `${name} ok`)).code, calls.length]).toEqual([status[name], 1]);
});

test("the rule's timeout cancels the call on the server", async () => {
  const { ask, calls, client } = await setUp({ timeout: '500ms' });
  await new Promise((resolve) => client.waitForReady(Infinity, resolve));
  expect((await ask('get', 'hang')).code).toBe(status.DEADLINE_EXCEEDED);
  await until('the server knows', () => calls[0]?.cancelled);
});

test('a deadline holds during a backoff, and counts as a failure only in flight', async () => {
  const slow = await setUp({ retry: { backoff: '1h' } }, { idempotent: () => true });
  expect((await slow.ask('get', 'UNAVAILABLE', { deadline: Date.now() + 200 })).code).toBe(status.DEADLINE_EXCEEDED);
  const { ask, weir } = await setUp(TRIPPY);
  for (let i = 0; i < 8; i++) expect((await ask('get', 'ok', { deadline: 1 })).code).toBe(status.DEADLINE_EXCEEDED);
  expect(weir.breakerState('echo')).toBe('closed');
  await until('it opens', async () => (await ask('get', 'hang', { deadline: Date.now() + 30 })).code === 14);
});

test('a cancel frees its place in the bulkhead and is no failure', async () => {
  const { client, calls, ask, weir } = await setUp({ ...TRIPPY, bulkhead: { concurrency: 1 } });
  for (let i = 0; i < 5; i++) {
    const call = client.get('hang', () => {});
    await until('it arrives', () => calls.length > i);
    expect((await ask('get', 'ok')).code).toBe(status.RESOURCE_EXHAUSTED);
    call.cancel();
    expect((await once(call, 'status'))[0].code).toBe(status.CANCELLED);
    await until('the server knows', () => calls[i].cancelled);
  }
  expect(weir.breakerState('echo')).toBe('closed');
});

test('streams of each kind pass whole, also when they must wait for a limit', async () => {
  const { client } = await setUp({ limit: 'calls' }, {}, { calls: { limit: 3, per: '1h' } });
  const texts = Array.from({ length: 100 }, (_, i) => `${i}`);
  expect(await client.list('ok').toArray()).toEqual(texts);
  const uploaded = new Promise((resolve) => {
    const call = client.upload((error, text) => resolve(error ?? text));
    for (const text of texts) call.write(text);
    call.end();
  });
  expect(await uploaded).toBe(texts.join());
  const chat = client.chat();
  chat.write('a');
  chat.end('b');
  expect(await chat.toArray()).toEqual(['A', 'B']);
  await expect(client.chat().toArray()).rejects.toMatchObject({ code: status.RESOURCE_EXHAUSTED });
});

test('a stream is retried only before it begins, and can be cancelled after', async () => {
  const { client, calls } = await setUp(RETRY, { idempotent: () => true });
  await expect(client.list('UNAVAILABLE break ok').toArray()).rejects.toMatchObject({ code: status.UNAVAILABLE });
  expect(calls).toHaveLength(2);
  const stream = client.list('hang');
  await once(stream, 'data');
  stream.cancel();
  expect((await once(stream, 'error'))[0].code).toBe(status.CANCELLED);
  await until('the server knows', () => calls[2].cancelled);
});

test('a misspelt method or breaker is named', async () => {
  const { weir, ask } = await setUp({});
  expect(() => protectCalls(weir, 'echo', { idempotent: ['Get'] })).toThrow(/package.Service/);
  expect((await ask('get', 'ok', { interceptors: [protectCalls(weir, 'eco')] })).details).toContain('"eco"');
});
