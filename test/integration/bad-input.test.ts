import { once } from 'node:events';
import { promisify } from 'node:util';
import { credentials, status } from '@grpc/grpc-js';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { connect, type Weir } from '../../client/index.js';
import { SyncRequest } from '../../proto/gen/weir/v1/limiter.js';
import { ForwardRequest, PeerServiceClient } from '../../proto/gen/weir/v1/peer.js';
import type { WeirNode } from '../../server/index.js';
import type { PlainClient } from '../rig/grpc.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
const good = { rule: 'ten', key: 'a' };
let node: WeirNode;
let weir: Weir;
let plain: PlainClient;

beforeAll(async () => {
  node = await stage.node({ rules: { limits: { ten: { limit: 10, per: '1h' } } } });
  weir = await stage.client(node.address);
  plain = stage.plain(node.address);
});
afterEach(async () => expect((await weir.peek('ten', 'a')).remaining, 'nothing is charged').toBe(10));
afterAll(() => stage.close());

test.each([
  ['no checks', [], 'at least one check'],
  ['too many checks', Array(65).fill(good), 'the most is 64'],
  ['a negative cost', [good, { ...good, cost: -1 }], 'cost must be a whole number'],
  ['a fractional cost', [good, { ...good, cost: 0.5 }], 'cost must be a whole number'],
  ['a cost of NaN', [good, { ...good, cost: Number.NaN }], 'cost must be a whole number'],
  ['a huge cost', [good, { ...good, cost: 2 ** 63 }], 'cost must be a whole number'],
  ['a long key', [good, { ...good, key: 'k'.repeat(1025) }], 'the most is 1024'],
])('%s', async (_, checks, cause) => {
  const message = expect.stringContaining(cause);
  await expect(weir.acquireAll(checks)).rejects.toMatchObject({ code: 'invalid-argument', message });
  await expect(weir.acquireAll(checks, { maxWaitMs: 10 })).rejects.toMatchObject({ code: 'invalid-argument', message });
  await expect(plain.acquire({ checks })).rejects.toMatchObject({ code: status.INVALID_ARGUMENT, message });
});

test.each(['nope', 'constructor', ''])('the unknown rule "%s"', async (rule) => {
  const checks = [good, { rule, key: 'a' }];
  const message = expect.stringContaining(`unknown rule "${rule}"`);
  await expect(weir.acquireAll(checks)).rejects.toMatchObject({ code: 'unknown-rule', message });
  expect(() => weir.tryLocal(rule, 'a')).toThrow('unknown rule');
  await expect(plain.acquire({ checks })).rejects.toMatchObject({ code: status.NOT_FOUND, message });
  const settlements = checks.slice(1).map((check) => ({ ...check, cost: 5 }));
  await expect(plain.report({ settlements })).rejects.toMatchObject({ code: status.NOT_FOUND, message });
});

test('arguments of the wrong type', async () => {
  await expect(weir.acquire('ten', 7)).rejects.toThrow('key must be a string');
  await expect(weir.acquire('ten', 'a', { cost: '2' })).rejects.toThrow('cost must be');
  await expect(weir.acquire('ten', 'a', { maxWaitMs: -1 })).rejects.toThrow('maxWaitMs must be');
  await expect(weir.acquire('ten', 'a', { signal: new AbortController() })).rejects.toThrow('must be an AbortSignal');
  await expect(weir.settle(weir.peek('ten', 'a'), 1)).rejects.toThrow('takes a decision');
});

test('a malformed batch is a fault of its own, and the stream goes on', async () => {
  const call = plain.raw.sync();
  const ask = (id, batch) =>
    new Promise((resolve) => {
      call.on('data', (message) => message.id === id && resolve(message));
      call.write(
        SyncRequest.fromPartial({ id, batch: { rules: ['ten'], ruleIndexes: [0, 0], keys: ['a', 'a'], ...batch } }),
      );
    });
  expect((await ask(1, { ruleIndexes: [0, 5] })).fault.message).toContain('rule index 5');
  expect((await ask(2, { costs: [1] })).fault.message).toContain('one entry for each key');
  expect((await ask(3, { operations: [0, 4] })).fault.message).toContain('not open to a client');
  expect((await ask(3, { operations: [0, 3], costs: [1, -5] })).fault.message).toContain('cost must be');
  expect((await ask(4, { keys: ['b', 'b'] })).verdicts.remaining).toEqual([9, 8]);
  await once(call.end(), 'end');
});

test('a malformed renewal is refused, from a client or from another node', async () => {
  const report = { client: 'c', renewals: [{ ...good, demand: Number.NaN }] };
  await expect(plain.report(report)).rejects.toThrow('demand must be');
  const peer = stage.keep(new PeerServiceClient(node.address, credentials.createInsecure()));
  await expect(promisify(peer.forward).call(peer, ForwardRequest.fromPartial({ reports: [report] }))).rejects.toThrow(
    'demand must be',
  );
});

test.each([[''], [undefined], ['http://127.0.0.1:1'], ['127.0.0.1:99999'], [[7]]])('connect(%j)', async (target) => {
  await expect(connect(target)).rejects.toMatchObject({
    code: 'invalid-argument',
    message: expect.stringContaining('HOST:PORT'),
  });
});

test('a closed client says so', async () => {
  const closed = await stage.client(node.address);
  await closed.close();
  await expect(closed.acquire('ten', 'a')).rejects.toMatchObject({ code: 'closed' });
});

test.each([
  [(w) => w.acquire('ten', 'options', 3), 'options go in an object, such as { cost: ... }, not 3'],
  [
    (w) => w.acquire('ten', 'options', { costs: 3 }),
    '"costs" is not an option here; there are cost, plan, limit, anchor, tenant, priority, maxWaitMs',
  ],
  [(w) => w.acquire('ten', 'options', { cost: 3, maxWait: 5 }), '"maxWait"'],
  [(w) => w.acquireAll([{ rule: 'ten', key: 'options' }], { cost: 3 }), '"cost" is not an option'],
  [(w) => w.acquireAll([{ rule: 'ten', key: 'options', costs: 3 }]), '"costs" is not a field of a check'],
  [(w) => w.peek('ten', 'options', { maxWaitMs: 3 }), '"maxWaitMs"'],
  [async (w) => w.tryLocal('ten', 'options', '3'), 'options go in an object'],
  [async (w) => w.tryLocal('ten', 'options', { costs: 3 }), '"costs"'],
])('%s names the option, and charges nothing', async (call, message) => {
  await expect(call(weir)).rejects.toMatchObject({
    code: 'invalid-argument',
    message: expect.stringContaining(message),
  });
  expect((await weir.peek('ten', 'options')).remaining).toBe(10);
});
