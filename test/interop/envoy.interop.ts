// Weir's own small proto against the client that Envoy generates from the full one.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { cleanUp, scratchFolder } from '../rig/processes.js';
import { type Cluster, startCluster } from '../rig/servers.js';

// A year's window does not end in the middle of a test.
const CONFIG = `
domain: shop
descriptors:
  - key: user
    rate_limit: { name: by-user, unit: year, requests_per_unit: 5 }
  - key: staff
    rate_limit: { unlimited: true }
`;

let cluster: Cluster;

beforeAll(async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'shop.yaml'), CONFIG);
  cluster = await startCluster({ limits: {} }, 2, '--envoy-config', folder, '--envoy-headers', '--store-timeout', '4s');
});

afterAll(cleanUp);

function ask(node, descriptors, fields = {}) {
  const input = JSON.stringify({ domain: 'shop', descriptors, ...fields });
  return JSON.parse(
    execFileSync('.tools/bin/envoy-client', [cluster.nodes[node].address], { input, encoding: 'utf8' }),
  );
}

const descriptor = (key, value, fields = {}) => ({ entries: [{ key, value }], ...fields });

test('two nodes share a limit, and every field of an answer arrives', () => {
  const alice = [descriptor('user', 'alice')];
  expect(ask(0, alice, { hitsAddend: 3 })).toMatchObject({
    overallCode: 'OK',
    statuses: [
      {
        code: 'OK',
        currentLimit: { requestsPerUnit: 5, unit: 'YEAR' },
        limitRemaining: 2,
        durationUntilReset: expect.stringMatching(/^[1-9]\d*s$/),
      },
    ],
    responseHeadersToAdd: expect.arrayContaining([{ key: 'RateLimit-Remaining', value: '2' }]),
  });
  expect([1, 0, 1].map((node) => ask(node, alice).overallCode)).toEqual(['OK', 'OK', 'OVER_LIMIT']);
});

test('each descriptor has its status, in order', () => {
  const { statuses } = ask(1, [descriptor('other', 'x'), descriptor('staff', 'bob'), descriptor('user', 'bob')]);
  expect(statuses.map((status) => status.limitRemaining)).toEqual([undefined, 2 ** 32 - 1, 4]);
});

test("a descriptor's own limit and cost are read", () => {
  const own = { limit: { requestsPerUnit: 50, unit: 'YEAR' }, hitsAddend: '20' };
  expect(ask(0, [descriptor('user', 'carol', own)]).statuses).toMatchObject([
    { currentLimit: { requestsPerUnit: 50, unit: 'YEAR' }, limitRemaining: 30 },
  ]);
});

test('a refund is read', () => {
  const own = { limit: { requestsPerUnit: 100, unit: 'YEAR' } };
  ask(0, [descriptor('user', 'dave', { ...own, hitsAddend: '50' })]);
  const refund = descriptor('user', 'dave', { ...own, hitsAddend: '30', isNegativeHits: true });
  expect(ask(1, [refund]).statuses).toMatchObject([{ code: 'OK', limitRemaining: 80 }]);
});

test('a malformed request is an error', () => {
  expect(ask(0, [])).toEqual({ error: 'rate limit descriptor list must not be empty' });
});
