// A flood of unary calls. The node's budget for a turn is so short here that any crowd overloads it.
import { dirname } from 'node:path';
import { status } from '@grpc/grpc-js';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { envoyCaller } from '../rig/envoy.js';
import { metric, rulesFile, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const LIMIT = 1_000_000;
const stage = new Stage();
afterAll(() => stage.close());

const rules = { limits: { many: { limit: LIMIT, per: '24h', mode: 'exact' as const } } };
const config = `{ domain: shop, descriptors: [{ key: user, rate_limit: { unit: year, requests_per_unit: ${LIMIT} } }] }`;
const serve = () => stage.node({ rules, envoyConfig: dirname(rulesFile(config)), storeTimeoutMs: 4 });

/** Their calls resolve to what is left of the key's limit. */
const callers = {
  Acquire(address) {
    const { acquire } = stage.plain(address);
    return async (key) => (await acquire({ checks: [{ rule: 'many', key }] })).remaining;
  },
  ShouldRateLimit(address) {
    const { grpc } = stage.keep(envoyCaller(address, ''));
    return async (value) =>
      (await grpc({ domain: 'shop', descriptors: [{ entries: [{ key: 'user', value }] }] })).statuses![0]!
        .limitRemaining;
  },
};

test.each(Object.entries(callers))('%s: a flood is refused uncharged, and others are served', async (_, open) => {
  const node = await serve();
  // grpc-js would share one connection between equal targets.
  const [flooder, bystander] = [open(node.address), open(`ipv4:${node.address}`)];
  await Promise.all([flooder('warm'), bystander('warm')]);
  const codes = new Set();
  let [served, resets, flooding] = [0, 0, true];
  onTestFinished(() => {
    flooding = false;
  });
  const flood = Array.from({ length: 250 }, async () => {
    while (flooding) {
      await flooder('flood').then(
        () => served++,
        ({ code, details }) => {
          codes.add(code);
          // How grpc-js words a reset: these never reached node:http2.
          resets += Number(details.startsWith('Bandwidth exhausted'));
        },
      );
    }
  });
  await until('calls are refused before Node reads them', () => resets > 1500);
  const before = served;
  for (let i = 1; i <= 3; i++) expect(await bystander('calm')).toBe(LIMIT - i);
  await until('the flood is still served in part', () => served > before);
  flooding = false;
  await Promise.all(flood);

  expect([...codes]).toEqual([status.RESOURCE_EXHAUSTED]);
  expect(await bystander('flood')).toBe(LIMIT - served - 1);
  expect(await metric(node.httpAddress!, 'weir_shed_requests_total')).toBeGreaterThan(1000);
});
