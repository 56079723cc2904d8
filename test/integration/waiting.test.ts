import { type ClientUnaryCall, Metadata, status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import { AcquireRequest } from '../../proto/gen/weir/v1/limiter.js';
import type { WeirNode } from '../../server/index.js';
import type { PlainClient } from '../rig/grpc.js';
import { Stage } from '../rig/stage.js';

const limits = {
  quick: { limit: 20, per: '1s', burst: 3, mode: 'exact' },
  slow: { limit: 1, per: '20s', burst: 1 },
  ten: { limit: 10, per: '1h' },
  paced: { limit: 10, per: '1s', burst: 4, algorithm: 'leaky-bucket' },
  trickle: { limit: 1, per: '3s', burst: 4, algorithm: 'leaky-bucket' },
  glacial: { limit: 1, per: '30d', burst: 3, algorithm: 'leaky-bucket' },
  drip: { limit: 1, per: '1m', burst: 4, algorithm: 'leaky-bucket' },
};
const stage = new Stage();
const patient = { maxWaitMs: 50_000 };
let node: WeirNode;
let weir: Weir;
let plain: PlainClient;

beforeAll(async () => {
  node = await stage.node({ rules: { limits } });
  weir = await stage.client(node.address);
  plain = stage.plain(node.address);
});
afterAll(() => stage.close());

test('callers are admitted in order, and no faster than the rate', async () => {
  const order = [];
  const start = performance.now();
  const wait = async (i) => order.push((await weir.acquire('quick', 'order', patient)).allowed && i);
  await Promise.all(Array.from({ length: 12 }, (_, i) => wait(i)));
  expect(order).toEqual([...Array(12).keys()]);
  expect(performance.now() - start).toBeGreaterThan(9 * 50 - 5);
});

test('a cheap call that waits does not pass a costly one that came first', async () => {
  const first = await weir.acquire('ten', 'fair', { cost: 8 });
  const order = [];
  const wait = async (cost) => order.push((await weir.acquire('ten', 'fair', { cost, maxWaitMs: 7_200_000 })).cost);
  const costly = wait(5);
  await weir.peek('ten', 'fair');
  const cheap = wait(1);
  await weir.settle(first, 0);
  await Promise.all([costly, cheap]);
  expect(order).toEqual([5, 1]);
});

test('a wait that cannot succeed is refused at once', async () => {
  await weir.acquire('ten', 'late', { cost: 10 });
  const hopeless = { maxWaitMs: 600_000 };
  expect(await weir.acquire('ten', 'late', hopeless)).toMatchObject({ allowed: false, reason: 'over-limit' });
  expect(await weir.acquire('ten', 'late', { ...hopeless, cost: 11 })).toMatchObject({ reason: 'exceeds-capacity' });
});

test('those whom the rate cannot reach by their deadline are refused', async () => {
  const decisions = await Promise.all(
    Array.from({ length: 500 }, () => weir.acquire('quick', 'crowd', { maxWaitMs: 200 })),
  );
  expect(decisions[0].allowed).toBe(true);
  expect(decisions.at(-1)).toMatchObject({ allowed: false, reason: 'over-limit' });
});

test('a caller refused in line hears of its own cost', async () => {
  await weir.acquire('ten', 'own', { cost: 10 });
  const leave = new AbortController();
  const ahead = weir.acquire('ten', 'own', { cost: 5, maxWaitMs: 7_200_000, signal: leave.signal });
  await weir.peek('ten', 'own');
  expect(await weir.acquire('ten', 'own', { cost: 2, maxWaitMs: 10 })).toMatchObject({ allowed: false, cost: 2 });
  leave.abort();
  await expect(ahead).rejects.toThrow();
});

test("a caller refused in line learns nothing of another caller's keys", async () => {
  await weir.acquire('ten', 'site', { cost: 10 });
  const checks = (key) => [
    { rule: 'quick', key },
    { rule: 'ten', key: 'site' },
  ];
  const leave = new AbortController();
  const ahead = weir.acquireAll(checks('alice'), { maxWaitMs: 7_200_000, signal: leave.signal });
  await weir.peek('ten', 'site');
  const refusal = await weir.acquireAll(checks('bob'), { maxWaitMs: 10 });
  expect(refusal).toMatchObject({ allowed: false, rule: 'ten', key: 'site' });
  expect(JSON.stringify(refusal)).not.toContain('alice');
  leave.abort();
  await expect(ahead).rejects.toThrow();
});

test('an aborted wait rejects with the reason, and leaves the token to the next', async () => {
  const first = await weir.acquire('slow', 'abort');
  const leave = new AbortController();
  const leaving = weir.acquire('slow', 'abort', { ...patient, signal: leave.signal });
  const next = weir.acquire('slow', 'abort', patient);
  await weir.peek('slow', 'abort');
  leave.abort(new Error('gone'));
  await expect(leaving).rejects.toThrow('gone');
  await weir.settle(first, 0);
  expect((await next).allowed).toBe(true);
});

test('a call aborted on its way to the store is refunded', async () => {
  const leave = new AbortController();
  const call = weir.acquire('ten', 'flight', { cost: 4, signal: leave.signal });
  leave.abort();
  await expect(call).rejects.toThrow();
  await expect(weir.acquire('ten', 'flight', { signal: leave.signal })).rejects.toThrow();
  await weir.peek('ten', 'flight');
  await expect.poll(async () => (await weir.peek('ten', 'flight')).remaining, { timeout: 20_000 }).toBe(10);
});

test('close refuses those who wait', async () => {
  const closing = await stage.client(node.address);
  await closing.acquire('slow', 'close');
  const waiting = closing.acquire('slow', 'close', patient);
  await closing.peek('slow', 'close');
  await closing.close();
  expect((await waiting).allowed).toBe(false);
});

test('a gRPC caller can wait, and one who hangs up is not charged', async () => {
  const request = { checks: [{ rule: 'ten', key: 'grpc', cost: 6 }], maxWaitMs: 7_200_000 };
  const { chargedAt } = await plain.acquire(request);
  let call: ClientUnaryCall;
  const cancelled = new Promise((resolve) => {
    call = plain.raw.acquire(AcquireRequest.fromPartial(request), resolve);
  });
  const next = plain.acquire(request);
  await plain.acquire({ ...request, peek: true });
  call.cancel();
  expect((await cancelled).code).toBe(status.CANCELLED);
  await plain.acquire({ ...request, peek: true });
  await plain.report({ settlements: [{ rule: 'ten', key: 'grpc', charged: 6, chargedAt, cost: 0 }] });
  expect(await next).toMatchObject({ allowed: true, remaining: 4 });
});

test('a leaky bucket spaces calls evenly and refuses past its queue', async () => {
  const start = performance.now();
  const call = async () => ({ ...(await weir.acquire('paced', 'a')), ms: performance.now() - start });
  const calls = await Promise.all(Array.from({ length: 6 }, call));
  expect(calls.map((d) => d.allowed)).toEqual([true, true, true, true, false, false]);
  for (const i of [1, 2, 3]) expect(calls[i].ms).toBeGreaterThan(100 * i - 5);
});

test('a leaky bucket refuses a call whose turn is more than a day away', async () => {
  const calls = await Promise.all([1, 2, 3].map(() => weir.acquire('glacial', 'a')));
  expect(calls.map((d) => d.allowed)).toEqual([true, false, false]);
});

test('a leaky bucket refuses, uncharged, a call that it would delay past maxWaitMs', async () => {
  await weir.acquire('drip', 'a');
  expect((await weir.acquire('drip', 'a', { maxWaitMs: 100 })).allowed).toBe(false);
  expect((await weir.peek('drip', 'a')).remaining).toBe(3);
});

function acquireBy(deadlineMs, request) {
  const options = { deadline: Date.now() + deadlineMs };
  return new Promise((resolve, reject) => {
    plain.raw.acquire(AcquireRequest.fromPartial(request), new Metadata(), options, (error, answer) =>
      error ? reject(error) : resolve(answer),
    );
  });
}

test.each([undefined, 7_200_000])(
  'a leaky bucket refuses, uncharged, a call that it would delay past the gRPC deadline (maxWaitMs %s)',
  async (maxWaitMs) => {
    const key = `deadline ${maxWaitMs}`;
    const request = { checks: [{ rule: 'drip', key }], maxWaitMs };
    expect(await acquireBy(10_000, request)).toMatchObject({ allowed: true });
    expect(await acquireBy(10_000, request)).toMatchObject({ allowed: false, reason: 'over-limit' });
    expect((await weir.peek('drip', key)).remaining).toBe(3);
  },
);

test('a gRPC deadline leaves a delay that fits in it, and starts no wait in line', async () => {
  const request = { checks: [{ rule: 'paced', key: 'fits' }] };
  const both = await Promise.all([acquireBy(30_000, request), acquireBy(30_000, request)]);
  expect(both).toMatchObject([{ allowed: true }, { allowed: true }]);
  await weir.acquire('slow', 'no line');
  const checks = [...request.checks, { rule: 'slow', key: 'no line' }];
  expect(await acquireBy(50_000, { checks })).toMatchObject({ allowed: false, rule: 'slow' });
});

test('a gRPC caller who hangs up in a leaky bucket gets its other checks back', async () => {
  await weir.acquire('trickle', 'gone');
  const checks = ['trickle', 'ten'].map((rule) => ({ rule, key: 'gone' }));
  const remaining = async () => (await weir.peek('ten', 'gone')).remaining;
  const call = plain.raw.acquire(AcquireRequest.fromPartial({ checks }), () => {});
  await expect.poll(remaining, { timeout: 20_000, interval: 5 }).toBe(9);
  call.cancel();
  await expect.poll(remaining, { timeout: 20_000 }).toBe(10);
});

test('a node that shuts down answers those who wait on it', async () => {
  const leaving = await stage.node({ rules: { limits } });
  const caller = stage.plain(leaving.address);
  const request = { checks: [{ rule: 'slow', key: 'a' }], ...patient };
  await caller.acquire(request);
  const waiting = caller.acquire(request);
  await caller.acquire({ ...request, peek: true });
  const [answer] = await Promise.all([waiting, leaving.close()]);
  expect(answer).toMatchObject({ allowed: false, reason: 'over-limit' });
});
