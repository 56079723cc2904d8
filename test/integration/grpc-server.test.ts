import { once } from 'node:events';
import { Metadata, status } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { expect, onTestFinished, test } from 'vitest';
import { limit } from '../../client/adapters/grpc.js';
import { embed } from '../../server/index.js';
import { startEcho } from '../rig/echo.js';
import { until } from '../rig/servers.js';

const TWO = { limits: { two: { limit: 2, per: '1h' } } };
const { root } = protobuf.parse(`syntax = "proto3";
  message Duration { int64 seconds = 1; int32 nanos = 2; }
  message RetryInfo { Duration retry_delay = 1; }
  message Any { string type_url = 1; bytes value = 2; }
  message Status { int32 code = 1; string message = 2; repeated Any details = 3; }`);

async function setUp(rules, ...layers) {
  const weir = await embed(rules);
  const calls = [];
  const unary = (call, answer) => calls.push(call) && call.request !== 'hang' && answer(null, 'hello');
  const chat = (call) => call.on('data', (text) => call.write(text)).on('end', () => call.end());
  const { client, stop } = await startEcho(
    { get: unary, put: unary, chat },
    { server: layers.map((options) => limit(weir, options)) },
  );
  onTestFinished(() => Promise.all([stop(), weir.close()]));
  const ask = (method, headers = {}) =>
    new Promise((resolve) => client[method]('hi', Metadata.fromHttp2Headers(headers), (e, text) => resolve(e ?? text)));
  return { weir, client, calls, ask };
}

test('a refusal is RESOURCE_EXHAUSTED, with RetryInfo and pushback that agree', async () => {
  const { ask, calls, client } = await setUp(TWO, { rule: 'two', key: ({ metadata }) => metadata.get('who') });
  const [headers] = await once(
    client.get('hi', () => {}),
    'metadata',
  );
  expect(headers.get('ratelimit-policy')).toEqual(['"two";q=2;w=3600']);
  await ask('get');
  const { code, details, metadata } = await ask('get');
  expect([code, details, calls.length]).toEqual([status.RESOURCE_EXHAUSTED, 'Too Many Requests', 2]);
  const rich = root.lookupType('Status').decode(metadata.get('grpc-status-details-bin')[0]);
  expect(rich).toMatchObject({ code, message: details });
  expect(rich.details[0].typeUrl).toBe('type.googleapis.com/google.rpc.RetryInfo');
  const { seconds, nanos } = root.lookupType('RetryInfo').decode(rich.details[0].value).retryDelay;
  expect(Number(seconds)).toBeGreaterThan(60);
  expect(metadata.get('grpc-retry-pushback-ms')).toEqual([`${Number(seconds) * 1000 + nanos / 1e6}`]);
  expect(await ask('get', { who: 'bob' })).toBe('hello');
});

test('a call that can never pass is told not to retry', async () => {
  const { metadata } = await (await setUp(TWO, { rule: 'two', cost: 3 })).ask('get');
  expect([metadata.get('grpc-retry-pushback-ms'), metadata.get('grpc-status-details-bin')]).toEqual([['-1'], []]);
});

test('a policy matches a method, keys by the peer, and denies', async () => {
  const policy = { match: { grpc: 'test.Echo/Get' }, trustedProxies: 'none', limits: [{ rule: 'two', by: 'ip' }] };
  const policies = { get: { ...policy, user: { header: 'who' }, deny: ['user:mallory'] } };
  const { ask, weir } = await setUp({ ...TWO, policies }, {});
  expect((await ask('get', { who: 'mallory' })).code).toBe(status.PERMISSION_DENIED);
  expect([await ask('get'), await ask('get'), (await ask('get')).code, await ask('put')]).toEqual([
    'hello',
    'hello',
    8,
    'hello',
  ]);
  expect((await weir.peek('two', '127.0.0.1')).remaining).toBe(0);
});

test('a stream is one decision', async () => {
  const { client } = await setUp(TWO, { rule: 'two', cost: 2 });
  const chat = client.chat();
  for (const text of 'abc') chat.write(text);
  expect(await chat.end().toArray()).toEqual(['a', 'b', 'c']);
  await expect(client.chat().toArray()).rejects.toMatchObject({ code: status.RESOURCE_EXHAUSTED });
});

test('system protection holds a place until the call ends or is cancelled', async () => {
  const { client, calls, ask } = await setUp({ system: { inFlight: 1 } }, { system: true });
  const hanging = client.get('hang', () => {});
  await until('it arrives', () => calls.length === 1);
  expect((await ask('get')).code).toBe(status.RESOURCE_EXHAUSTED);
  hanging.cancel();
  await until('there is room', async () => (await ask('get')) === 'hello');
  expect([await ask('get'), await ask('get')]).toEqual(['hello', 'hello']);
});

test('an unknown rule is INTERNAL, and only the server is told why', async () => {
  const errors = [];
  const { ask } = await setUp(TWO, { rule: 'missing', onError: (error) => errors.push(error.code) });
  expect([(await ask('get')).code, errors]).toEqual([status.INTERNAL, ['unknown-rule']]);
});

test('a permit lasts until the call ends or is cancelled', async () => {
  const limits = { pool: { concurrency: 1, expiresAfter: '1h' } };
  const { client, calls, ask } = await setUp({ limits, system: { inFlight: 2 } }, { rule: 'pool', system: true });
  const hanging = client.get('hang', () => {});
  await until('it arrives', () => calls.length === 1);
  expect((await ask('get')).code).toBe(status.RESOURCE_EXHAUSTED);
  hanging.cancel();
  await until('there is room', async () => (await ask('get')) === 'hello');
  expect([await ask('get'), await ask('get'), await ask('get')]).toEqual(['hello', 'hello', 'hello']);
});

test.each([
  ['two', 'many'],
  ['many', 'two'],
])('of %s and %s, the metadata tells of the tighter', async (...names) => {
  const limits = { ...TWO.limits, many: { limit: 100, per: '1m' } };
  const { client } = await setUp({ limits }, ...names.map((rule) => ({ rule })));
  const [headers] = await once(
    client.get('hi', () => {}),
    'metadata',
  );
  expect(headers.get('ratelimit')).toEqual([expect.stringContaining('"two";r=1')]);
});
