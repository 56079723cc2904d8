// Envoy's side of a connection, in raw HTTP/2: it resets each call that times out, and never repeats one.
import { once } from 'node:events';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { RateLimitRequest } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { CAN_ALLOW_RESETS } from '../../server/overload/resets.js';
import { SHOULD_RATE_LIMIT_PATH } from '../../server/transport/grpc/envoy.js';
import { rulesFile, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const [DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE] = [0, 1, 3, 4, 6, 7, 8];
const [ACK, END_STREAM, END_HEADERS] = [1, 1, 4];
const NOTICE = { lastId: 2 ** 31 - 1, code: 0 };

const stage = new Stage();
afterAll(() => stage.close());

const config = '{ domain: shop, descriptors: [{ key: user, rate_limit: { unit: year, requests_per_unit: 9 } }] }';
const serve = (options = {}) => stage.node({ envoyConfig: dirname(rulesFile(config)), ...options });

const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
const frame = (type, flags, id, payload = Buffer.alloc(0)) =>
  Buffer.concat([uint32(payload.length).subarray(1), Buffer.from([type, flags]), uint32(id), payload]);
const literal = (text) => [text.length, ...Buffer.from(text)];

function callFrames(id, timeout = '20S') {
  const fields = {
    ...{ ':method': 'POST', ':scheme': 'http', ':authority': 'weir', ':path': SHOULD_RATE_LIMIT_PATH },
    ...{ 'content-type': 'application/grpc', 'grpc-timeout': timeout },
  };
  const block = Object.entries(fields).flatMap(([name, value]) => [0, ...literal(name), ...literal(value)]);
  const descriptors = [{ entries: [{ key: 'user', value: 'a' }], isNegativeHits: false }];
  const message = RateLimitRequest.encode({ domain: 'shop', descriptors, hitsAddend: 1 }).finish();
  const body = Buffer.concat([Buffer.alloc(1), uint32(message.length), message]);
  return Buffer.concat([frame(HEADERS, END_HEADERS, id, Buffer.from(block)), frame(DATA, END_STREAM, id, body)]);
}

const reset = (id) => frame(RST_STREAM, 0, id, uint32(0));

/** Acknowledges a ping only when told to, so that a test can put calls ahead of that. */
async function dial(node) {
  const socket = connect(Number(node.address.split(':')[1]), '127.0.0.1').setNoDelay();
  stage.keep({ close: () => socket.destroy() });
  await once(socket, 'connect');
  socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
  socket.write(Buffer.concat([frame(SETTINGS, 0, 0), frame(WINDOW_UPDATE, 0, 0, uint32(2 ** 30))]));
  const [answered, ended] = [new Set<number>(), new Set<number>()];
  const goaways: (typeof NOTICE)[] = [];
  const pings: Buffer[] = [];
  let unread = Buffer.alloc(0);
  let lastId = -1;
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 9 && unread.length >= 9 + unread.readUIntBE(0, 3)) {
      const [type, flags, id] = [unread[3], unread[4]!, unread.readUInt32BE(5)];
      const payload = unread.subarray(9, 9 + unread.readUIntBE(0, 3));
      unread = unread.subarray(9 + payload.length);
      if (type === DATA && payload.length > 0) answered.add(id);
      if (type === HEADERS && flags & END_STREAM) ended.add(id);
      if (type === SETTINGS && !(flags & ACK)) socket.write(frame(SETTINGS, ACK, 0));
      if (type === PING) pings.push(payload);
      if (type === GOAWAY) goaways.push({ lastId: payload.readUInt32BE(0), code: payload.readUInt32BE(4) });
    }
  });
  const nextIds = (count) => Array.from({ length: count }, () => (lastId += 2));
  const send = (frames) => socket.write(Buffer.concat(frames));
  return {
    goaways,
    nextIds,
    send,
    ended: (ids) => until('the calls have ended', () => ids.every((id) => ended.has(id))),
    async call() {
      const [id] = nextIds(1);
      send([callFrames(id)]);
      await until('the call is answered', () => answered.has(id!));
      return id;
    },
    async acknowledge() {
      await until('a ping has come', () => pings.length > 0);
      send(pings.splice(0).map((payload) => frame(PING, ACK, 0, payload)));
    },
  };
}

async function expectTwoSteps(envoy) {
  expect(envoy.goaways).toEqual([NOTICE]);
  const crossing = await envoy.call();
  await envoy.acknowledge();
  await until('the final GOAWAY has come', () => envoy.goaways.length > 1);
  expect(envoy.goaways).toEqual([NOTICE, { lastId: crossing, code: 0 }]);
}

test('an old connection still serves the calls that cross its GOAWAY', async () => {
  const envoy = await dial(await serve({ connectionAgeMs: 1 }));
  while (envoy.goaways.length === 0) await envoy.call();
  await expectTwoSteps(envoy);
});

test.each<[string, (envoy, ids: number[]) => Promise<unknown>]>([
  ['before their answers', async (envoy, ids) => envoy.send(ids.flatMap((id) => [callFrames(id), reset(id)]))],
  [
    'as their answers are on the way',
    async (envoy, ids) => {
      envoy.send(ids.map((id) => callFrames(id, '1m')));
      await envoy.ended(ids);
      envoy.send(ids.map(reset));
    },
  ],
])('calls that are reset %s cost no other call', async (_, timeOut) => {
  const envoy = await dial(await serve());
  for (let round = 0; round < 30 && envoy.goaways.length === 0; round++) {
    await timeOut(envoy, envoy.nextIds(100));
    await envoy.call();
  }
  if (CAN_ALLOW_RESETS) expect(envoy.goaways).toEqual([]);
  else await expectTwoSteps(envoy);
});

test('thousands of resets at once do not fail the connection', async () => {
  const envoy = await dial(await serve());
  await envoy.call();
  envoy.send(envoy.nextIds(3000).flatMap((id) => [callFrames(id), reset(id)]));
  if (CAN_ALLOW_RESETS) await envoy.call();
  else await until('it is asked to move', () => envoy.goaways.length > 1);
  expect(envoy.goaways.map(({ code }) => code)).toEqual(CAN_ALLOW_RESETS ? [] : [0, 0]);
});
