import { afterAll, expect, test } from 'vitest';
import { readEnvoyFolder } from '../../server/config/envoy/folder.js';
import { adminClient } from '../rig/admin.js';
import { envoyCaller } from '../rig/envoy.js';
import { config, folderWith } from '../rig/envoy-config.js';
import { spawnNode, startRedis } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { listUsage } from '../rig/usage-list.js';

const stage = new Stage();
afterAll(() => stage.close());
const redis = await startRedis();

const folder = folderWith(
  config(
    '{ key: user, rate_limit: { unit: month, requests_per_unit: 2 } }',
    '{ key: tokyo, rate_limit: { requests_per_unit: 2, weir: { resets: monthly, time_zone: Asia/Tokyo } } }',
  ),
);
const HOUR_MS = 3_600_000;

function monthEnd(aheadMs = 0) {
  const local = new Date(Date.now() + aheadMs);
  return Date.UTC(local.getUTCFullYear(), local.getUTCMonth() + 1) - aheadMs;
}

const thirtyDaysEnd = () => Math.ceil(Date.now() / (720 * HOUR_MS)) * 720 * HOUR_MS;

test.each([
  ['memory', ['--envoy-calendar-month'], monthEnd],
  ['Redis', ['--envoy-calendar-month', '--redis', redis.url, '--store-timeout', '5s'], monthEnd],
  ['memory, without the switch', [], thirtyDaysEnd],
])('a month on %s', async (_, flags, endOf) => {
  const node = await spawnNode('--envoy-config', folder, '--state', `${folderWith()}/state`, ...flags);
  const envoy = stage.keep(envoyCaller(node.address, node.http));
  const cases = [
    ['user', undefined, endOf()],
    ['own', { requestsPerUnit: 2, unit: 'MONTH' }, endOf()],
    ['tokyo', undefined, monthEnd(9 * HOUR_MS)],
  ] as const;
  for (const [key, limit, end] of cases) {
    const ask = () => envoy.grpc({ domain: 'shop', descriptors: [{ entries: [{ key, value: 'a' }], limit }] });
    const statuses = [await ask(), await ask(), await ask()].map((answer) => answer.statuses![0]);
    expect(statuses.map(({ code }) => code)).toEqual(['OK', 'OK', 'OVER_LIMIT']);
    expect(statuses[0].currentLimit).toEqual({ requestsPerUnit: 2, unit: 'MONTH' });
    expect(Math.abs(Date.now() + 1000 * Number.parseInt(statuses[0].durationUntilReset!, 10) - end)).toBeLessThan(
      60_000,
    );
  }
  const admin = stage.keep(adminClient(node.address));
  expect(await listUsage([admin], { rule: '@envoy/shop/tokyo' })).toMatchObject([{ used: 2, limit: 2 }]);
});

test.each([
  ['unit: month, weir: { time_zone: Asia/Tokyo }', { resets: 'monthly', timeZone: 'Asia/Tokyo' }],
  ['unit: month, weir: { algorithm: sliding-window }', { per: '30d' }],
  ['unit: month, weir: { burst: 5 }', { per: '30d' }],
  ['weir: { per: 30d }', { per: '30d' }],
  ['unit: year', { per: '365d' }],
])('with the switch, %s', async (text, limit) => {
  const [shop] = await readEnvoyFolder(folderWith(config(`{ key: a, rate_limit: { ${text} } }`)), false, true);
  expect(shop.descriptors[0].limit).toMatchObject(limit);
});

test.each([
  ['unit: day, weir: { resets: daily }', 'cannot be given with weir.resets'],
  ['unit: day, weir: { time_zone: UTC }', 'applies only to a rule with resets'],
  ['weir: { resets: daily, per: 1d }', 'cannot go with resets'],
])('%s is refused', async (text, message) => {
  const read = readEnvoyFolder(folderWith(config(`{ key: a, rate_limit: { ${text} } }`)), false);
  await expect(read).rejects.toThrow(message);
});
