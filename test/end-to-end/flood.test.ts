// A flood of unary calls. The node's budget for a turn is so short here that any crowd overloads it.
import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { dirname } from 'node:path';
import { status } from '@grpc/grpc-js';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { CAN_NARROW } from '../../server/overload/connection-throttle.js';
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
  let [served, refused, resets, flooding] = [0, 0, 0, true];
  onTestFinished(() => {
    flooding = false;
  });
  const flood = Array.from({ length: 250 }, async () => {
    while (flooding) {
      await flooder('flood').then(
        () => served++,
        ({ code, details }) => {
          codes.add(code);
          refused++;
          // How grpc-js words a reset: these never reached the node's JavaScript.
          resets += Number(details.startsWith('Bandwidth exhausted'));
        },
      );
    }
  });
  await until('calls are refused, by Node itself where it can', () => (CAN_NARROW ? resets : refused) > 1500);
  const before = served;
  for (let i = 1; i <= 3; i++) expect(await bystander('calm')).toBe(LIMIT - i);
  await until('the flood is still served in part', () => served > before);
  flooding = false;
  await Promise.all(flood);

  expect([...codes]).toEqual([status.RESOURCE_EXHAUSTED]);
  expect(await bystander('flood')).toBe(LIMIT - served - 1);
  expect(await metric(node.httpAddress!, 'weir_shed_requests_total')).toBeGreaterThan(1000);
});

async function dial(node) {
  const session = connect(`http://${node.address}`).on('error', () => {});
  stage.keep({ close: () => session.destroy() });
  await once(session, 'remoteSettings');
  return session;
}

/** Keeps `width` empty calls under way until `done`. */
function press(session, width, done) {
  const headers = {
    ':method': 'POST',
    ':path': LimiterServiceService.acquire.path,
    'content-type': 'application/grpc',
  };
  const loop = async () => {
    while (!session.destroyed && !done()) {
      const stream = session.request(headers).on('error', () => {});
      await new Promise((resolve) => stream.end(Buffer.alloc(5)).resume().on('close', resolve));
    }
  };
  return Promise.all(Array.from({ length: width }, loop));
}

const narrowed = (session) => session.remoteSettings.maxConcurrentStreams < 4096;

test('after a flood, a connection has its whole stream limit', async () => {
  const node = await serve();
  const session = await dial(node);
  let shed = false;
  const refusing = until(
    'calls are shed',
    async () => (await metric(node.httpAddress!, 'weir_shed_requests_total')) > 0,
  );
  await Promise.all([
    press(session, 250, () => (CAN_NARROW ? narrowed(session) : shed)),
    refusing.then(() => (shed = true)),
  ]);
  await until('the limit is back', () => session.remoteSettings.maxConcurrentStreams === 4096);
});

test('a flood that is too much to refuse loses its connection, once no more can be narrowed', async () => {
  const node = await serve();
  const others = await Promise.all(Array.from({ length: CAN_NARROW ? 32 : 0 }, () => dial(node)));
  const session = await dial(node);
  const cut = once(session, 'goaway');
  const pressed = others.map((other) => press(other, 40, () => session.destroyed));
  await until('the others are narrowed', () => others.every(narrowed));
  await Promise.all([press(session, 1000, () => false), ...pressed]);
  expect((await cut)[0]).toBe(constants.NGHTTP2_INTERNAL_ERROR);
  expect(others.filter((other) => other.destroyed)).toEqual([]);
});
