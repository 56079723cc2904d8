// Refunds, and costs that are reported after the call.
import { dirname } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { envoyCaller } from '../rig/envoy.js';
import { rulesFile, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
const redis = await startRedis();
afterAll(() => stage.close());

const limitOf = (key, limit, algorithm) =>
  `- { key: ${key}, rate_limit: { unit: year, requests_per_unit: ${limit}, weir: { ${algorithm} } } }`;
const config = [
  'domain: shop\ndescriptors:',
  ...ALGORITHMS.map((name) => limitOf(name, 100, `algorithm: ${name}${name.endsWith('bucket') ? ', burst: 100' : ''}`)),
  limitOf('team', 5000, 'algorithm: fixed-window'),
  '- { key: trial, shadow_mode: true, rate_limit: { unit: year, requests_per_unit: 100 } }',
].join('\n');
let keys = 0;

async function serve(options) {
  const node = await stage.node({ envoyConfig: dirname(rulesFile(config)), ...options });
  return stage.keep(envoyCaller(node.address, node.httpAddress!));
}

/** Asks with [key, cost] pairs, on a value of its own. Gives the overall code, then each remainder or "over". */
function asker(send) {
  const value = `${keys++}`;
  return async (...costs: [string, number][]) => {
    const descriptors = costs.map(([key, cost]) => ({
      entries: [{ key, value }],
      hitsAddend: Math.abs(cost),
      isNegativeHits: cost < 0,
    }));
    const { overallCode, statuses } = await send({ domain: 'shop', descriptors });
    return [overallCode, ...statuses.map((each) => (each.code === 'OK' ? (each.limitRemaining ?? 0) : 'over'))].join(
      ' ',
    );
  };
}

const stores = { memory: await serve({}), Redis: await serve({ redis: redis.url }) };
const ways = Object.keys(stores).flatMap((store) => ['grpc', 'json'].map((way) => [store, way]));

describe.each(ways)('%s, %s', (store, way) => {
  const send = stores[store][way];

  // A leaky bucket would hold back any charge but its first for days.
  describe.each(ALGORITHMS.filter((name) => name !== 'leaky-bucket'))('%s', (key) => {
    test.each<[string, ...[number, string][]]>([
      ['a refund', [50, 'OK 50'], [-30, 'OK 80'], [1, 'OK 79']],
      ['a refund stops at no usage', [-5, 'OK 100'], [10, 'OK 90'], [-500, 'OK 100'], [100, 'OK 0']],
      ['a refund spans charges', [10, 'OK 90'], [10, 'OK 80'], [10, 'OK 70'], [-25, 'OK 95']],
      ['a refund ends a refusal', [100, 'OK 0'], [1, 'OVER_LIMIT over'], [-2, 'OK 2'], [1, 'OK 1']],
      ['a reported cost closes the budget', [120, 'OVER_LIMIT over'], [0, 'OVER_LIMIT over'], [1, 'OVER_LIMIT over']],
      ['so does each further one', [120, 'OVER_LIMIT over'], [120, 'OVER_LIMIT over'], [-100, 'OK 0'], [-50, 'OK 10']],
    ])('%s', async (_, ...timeline) => {
      const ask = asker(send);
      for (const [cost, expected] of timeline) expect(await ask([key, cost])).toBe(expected);
    });
  });

  test('a refund reaches back through a long log', async () => {
    const ask = asker(send);
    for (let i = 0; i < 30; i++) await ask(['sliding-log', 3]);
    expect([await ask(['sliding-log', -50]), await ask(['sliding-log', 1])]).toEqual(['OK 60', 'OK 59']);
    expect(await ask(['sliding-log', -99])).toBe('OK 100');
  });

  test('a leaky bucket', async () => {
    const ask = asker(send);
    expect([await ask(['leaky-bucket', 50]), await ask(['leaky-bucket', -30])]).toEqual(['OK 50', 'OK 80']);
    expect([await ask(['leaky-bucket', 120]), await ask(['leaky-bucket', -50])]).toEqual(['OVER_LIMIT over', 'OK 10']);
  });

  test('a reported cost counts on every descriptor, and a plain refusal on none', async () => {
    const ask = asker(send);
    expect(await ask(['fixed-window', 1200], ['team', 1200], ['trial', 1200])).toBe('OVER_LIMIT over 3800 0');
    expect(await ask(['fixed-window', 1200], ['team', 1200])).toBe('OVER_LIMIT over 2600');
    expect(await ask(['fixed-window', 1], ['team', 1])).toBe('OVER_LIMIT over 2600');
    expect(await ask(['fixed-window', -2390], ['trial', -1150])).toBe('OK 90 50');
  });

  test('a remembered refusal tells no remainder from before a reported cost', async () => {
    const ask = asker(send);
    await ask(['fixed-window', 100]);
    expect(await ask(['team', 1], ['sliding-log', 200])).toBe('OVER_LIMIT 4999 over');
    expect(await ask(['fixed-window', 1])).toBe('OVER_LIMIT over');
    expect(await ask(['fixed-window', 1], ['team', 1])).toBe('OVER_LIMIT over 4999');
  });

  test('a refund stands when the rest of its request is refused', async () => {
    const ask = asker(send);
    await ask(['fixed-window', 100], ['team', 100]);
    expect(await ask(['fixed-window', 1], ['team', -40], ['other', -1])).toBe('OVER_LIMIT over 4940 0');
  });
});

test('both count while Redis is down, and Redis hears the balance', async () => {
  const own = await startRedis();
  const ask = asker((await serve({ redis: own.url, storeTimeoutMs: 200 })).grpc);
  await ask(['sliding-log', 10]);
  own.signal('SIGSTOP');
  expect([await ask(['sliding-log', 120]), await ask(['sliding-log', -70])]).toEqual(['OVER_LIMIT over', 'OK 40']);
  own.signal('SIGCONT');
  const other = await serve({ redis: own.url });
  const descriptors = [{ entries: [{ key: 'sliding-log', value: `${keys - 1}` }], hitsAddend: 0 }];
  await until(
    'Redis has it',
    async () => (await other.grpc({ domain: 'shop', descriptors })).statuses![0]!.limitRemaining === 40,
  );
});
