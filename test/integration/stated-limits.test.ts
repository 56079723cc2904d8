import { status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { PlainClient } from '../rig/grpc.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
let plain: PlainClient;
beforeAll(async () => {
  plain = stage.plain((await stage.node({ rules: { limits: { many: { limit: 1e6, per: '1h' } } } })).address);
});
afterAll(() => stage.close());

test('the largest request passes, and a larger message is refused', async () => {
  const checks = (length) => Array(64).fill({ rule: 'many', key: 'k'.repeat(length) });
  expect((await plain.acquire({ checks: checks(1024) })).allowed).toBe(true);
  await expect(plain.acquire({ checks: checks(65_536) })).rejects.toMatchObject({ code: status.RESOURCE_EXHAUSTED });
});

test.each(['settlements', 'renewals', 'usage', 'outcomes'])('a report holds 1,024 %s', async (part) => {
  await expect(plain.report({ client: 'c', [part]: Array(1025).fill({}) })).rejects.toThrow('the most is 1024');
});

test.each([-1, 0.5, 1e13, Number.NaN, Number.POSITIVE_INFINITY])('a settlement of %d', async (cost) => {
  const report = plain.report({ settlements: [{ rule: 'many', cost }] });
  await expect(report).rejects.toThrow(`cost must be a whole number from 0 to 1000000000000, not ${cost}`);
});
