import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { RateLimitConfig } from '../../proto/gen/ratelimit/config/ratelimit/v3/config.js';
import { readEnvoyFolder } from '../../server/config/envoy/folder.js';
import { CONFIG_TYPE_URL, readResources } from '../../server/config/envoy/resources.js';
import { cleanUp, scratchFolder } from '../rig/processes.js';

afterAll(cleanUp);

const resource = (name, descriptors = [], domain = name) => ({
  typeUrl: CONFIG_TYPE_URL,
  value: RateLimitConfig.encode(RateLimitConfig.fromPartial({ name, domain, descriptors })).finish(),
});
const nested = (depth) => (depth === 0 ? [] : [{ key: 'k', descriptors: nested(depth - 1) }]);

test('a resource means what the same file does', async () => {
  const folder = scratchFolder();
  const file = `
domain: shop
descriptors:
  - key: plan
    value: free
    descriptors:
      - { key: user, shadow_mode: true, rate_limit: { name: a, unit: month, requests_per_unit: 5 } }
  - { key: team, quota_mode: true, metadata: { tier: 1 }, rate_limit: { unit: week, replaces: [{ name: a }] } }
  - { key: staff, rate_limit: { unlimited: true } }`;
  writeFileSync(join(folder, 'shop.yaml'), file);
  const user = { key: 'user', shadowMode: true, rateLimit: { name: 'a', unit: 5, requestsPerUnit: 5 } };
  const sent = resource('shop', [
    { key: 'plan', value: 'free', descriptors: [user] },
    { key: 'team', quotaMode: true, metadata: { tier: 1 }, rateLimit: { unit: 7, replaces: [{ name: 'a' }] } },
    { key: 'staff', rateLimit: { unlimited: true } },
  ]);
  expect(readResources([sent], false, true)).toEqual(await readEnvoyFolder(folder, false, true));
});

test('their order does not matter, even where they are merged', () => {
  const all = [resource('b', [{ key: 'x' }], 'shop'), resource('a', [{ key: 'y' }], 'shop'), resource('c')];
  expect(readResources(all, true, false)).toEqual(readResources([...all].reverse(), true, false));
});

test.each([
  ['another type', [{ ...resource('a'), typeUrl: 'Cluster' }], 'has the type "Cluster"'],
  ['broken bytes', [{ typeUrl: CONFIG_TYPE_URL, value: Buffer.from([10, 50]) }], 'cannot be decoded'],
  ['no domain', [resource('a', [], '')], 'resource "a": domain is missing'],
  ['a domain twice', [resource('a'), resource('b', [], 'a')], 'resource "b": another resource has the domain "a"'],
  ['a unit of the future', [resource('a', [{ key: 'k', rateLimit: { unit: 9 } }])], 'not "9"'],
  ['deep nesting', [resource('a', nested(33))], 'nest over 32 deep'],
  ['too much', [resource('a', [{ key: 'k'.repeat(2 ** 20) }])], 'more than 1048576 bytes'],
])('%s is refused', (_, resources, message) => {
  expect(() => readResources(resources, false, false)).toThrow(message);
});
