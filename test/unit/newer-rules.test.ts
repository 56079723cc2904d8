import { afterEach, expect, test, vi } from 'vitest';
import { Client } from '../../client/weir.js';
import { verdict } from '../../core/limits/step.js';

const clients = [];
afterEach(async () => {
  await Promise.all(clients.splice(0).map((client) => client.close()));
  vi.restoreAllMocks();
});

const FITS = verdict(true, 1, 0, 1000, 1, false);
const REFUSED = verdict(false, 0, 1000, 1000, 1, false);
const FAST = { limit: 1000, per: '1s', burst: 1000 };

/** A client of a newer node, which has these rules and gives every check one answer. */
function clientOf(rules, answer = FITS) {
  const node = {
    down: false,
    remote: true,
    steps: [],
    renewals: [],
    apply: async (steps) => steps.map((s) => node.steps.push(s) && answer),
    report: async ({ renewals = [] }) => {
      node.renewals.push(...renewals);
      return { grants: [] };
    },
  };
  const client = new Client(node, 'allow', () => {});
  clients.push(client);
  client.follow({ rules: JSON.stringify(rules) });
  return { client, node };
}

const NEWER = [
  ['algorithm', { ...FAST, algorithm: 'gcra' }],
  ['mode', { ...FAST, mode: 'regional' }],
  ['field', { ...FAST, priority: 3 }],
  ['period', { ...FAST, per: { calendar: 'month' } }],
  ['field in an override', { ...FAST, overrides: { k: { priority: 3 } } }],
];

test.each(NEWER)(
  'with an unknown %s, the node gets every check, and nothing is leased or remembered',
  async (_, api) => {
    for (const answer of [FITS, REFUSED]) {
      const { client, node } = clientOf({ limits: { api } }, answer);
      for (let i = 0; i < 20; i++) {
        expect(await client.acquire('api', 'k')).toMatchObject({ allowed: answer.fits, degraded: false });
      }
      expect(client.tryLocal('api', 'k')).toBeUndefined();
      await client.close();
      expect(node.steps).toHaveLength(20);
      expect(node.renewals).toEqual([]);
    }
  },
);

test('a newer shadow rule refuses nothing', async () => {
  const { client } = clientOf({ limits: { api: { ...FAST, algorithm: 'gcra', shadow: true } } }, REFUSED);
  expect(await client.acquire('api', 'k')).toMatchObject({ allowed: true, reason: 'shadow' });
});

test('a newer rule may pace: the node hears how long the caller will wait, and its delay is kept', async () => {
  const { client, node } = clientOf({ limits: { api: { ...FAST, algorithm: 'gcra' } } }, { ...FITS, waitMs: 30 });
  const start = performance.now();
  expect((await client.acquire('api', 'k', { maxWaitMs: 60_000 })).allowed).toBe(true);
  expect(performance.now() - start).toBeGreaterThan(20);
  expect(node.steps[0].maxDelayMs).toBeLessThanOrEqual(60_000);
});

test.each([
  ['allow', [true, true, true]],
  ['deny', [false, false, false]],
  ['local', [true, true, false]],
  ['ask-a-peer', [true, true, false]],
])('in an outage, a newer rule with onFailure %s admits %j', (onFailure, expected) => {
  const { client, node } = clientOf({ limits: { api: { limit: 2, per: '1h', algorithm: 'gcra', onFailure } } });
  node.down = true;
  expect(expected.map(() => client.tryLocal('api', 'k').allowed)).toEqual(expected);
});

test('a breaker works by the fields that can be read', async () => {
  const api = {
    consecutiveFailures: 2,
    window: { calls: 5 },
    timeout: 'p99',
    retry: { attempts: 1, backoff: {} },
    hedge: 2,
  };
  const { client } = clientOf({ breakers: { api }, system: { responseTime: { p99: '1s' } } });
  expect(await client.protect('api', async () => 1)).toBe(1);
  for (const _ of [1, 2]) await expect(client.protect('api', () => Promise.reject('down'))).rejects.toBe('down');
  await expect(client.protect('api', () => 1)).rejects.toMatchObject({ code: 'breaker-open' });
  expect(client.admit().allowed).toBe(true);
});

test('a policy leaves out what needs an unknown condition or key part, and warns', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const limits = [
    { rule: 'a', by: 'country' },
    { rule: 'b', match: { query: 'x' } },
    { rule: 'c', by: 'ip', weight: 2 },
  ];
  const policies = { site: { limits }, abroad: { match: { country: 'XX' }, deny: '0.0.0.0/0' } };
  const { client, node } = clientOf({ limits: { a: FAST, b: FAST, c: FAST }, policies });
  expect((await client.gate({ method: 'GET', url: '/', headers: {}, address: '127.0.0.1' })).allowed).toBe(true);
  expect(node.steps.map(({ limit, key }) => [limit.rule, key])).toEqual([['c', '127.0.0.1']]);
  expect(warn.mock.calls.map(([text]) => text)).toEqual([
    expect.stringContaining('site'),
    expect.stringContaining('abroad'),
  ]);
});
