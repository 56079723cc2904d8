// Calls that are dropped before node:http2 reads them. A node's budget for a turn is so short here that any crowd overloads it.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, constants } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { status } from '@grpc/grpc-js';
import { afterAll, describe, expect, test } from 'vitest';
import { AdminServiceService, SetBreakerRequest } from '../../proto/gen/weir/v1/admin.js';
import { AcquireRequest, LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { FrameType, frame } from '../../server/overload/frames.js';
import { framed } from '../../wire/grpc-frame.js';
import { Authority } from '../rig/certificates.js';
import { recordedLog } from '../rig/log.js';
import { until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const LIMIT = 1_000_000;
const TOKEN = 'admin-SECRET-0123456789';
const DROPPED = 'dropped';
const { acquire, report } = LimiterServiceService;
const rules = { limits: { many: { limit: LIMIT, per: '8760h', mode: 'exact' as const } }, breakers: { db: {} } };
const authority = new Authority('ours');
const [own, callers] = [authority.issue(), authority.issue()];
const tls = { tlsCert: own.cert, tlsKey: own.key };
const stage = new Stage();
afterAll(() => stage.close());

const body = (key) => framed(acquire.requestSerialize(AcquireRequest.fromPartial({ checks: [{ rule: 'many', key }] })));

/** Resolves to the call's gRPC status, or `DROPPED`, and its message. */
function call(session, path, request, headers = {}) {
  const fixed = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc' };
  const stream = session.request({ ...fixed, authorization: `Bearer ${TOKEN}`, ...headers });
  const chunks: Buffer[] = [];
  let code: unknown;
  const note = (fields) => (code = Number(fields['grpc-status']));
  stream
    .on('response', note)
    .on('trailers', note)
    .on('data', (chunk) => chunks.push(chunk))
    .on('error', () => {});
  return new Promise<{ code: unknown; message: Buffer }>((resolve) =>
    stream.end(request).on('close', () => {
      if (stream.rstCode === constants.NGHTTP2_ENHANCE_YOUR_CALM) code = DROPPED;
      resolve({ code, message: Buffer.concat(chunks).subarray(5) });
    }),
  );
}

describe.each([
  ['plain', 'http', {}],
  ['TLS', 'https', tls],
  ['mutual TLS', 'https', { ...tls, tlsClientCa: authority.ca }],
])('%s', (_, scheme, mode) => {
  async function dial(node) {
    const [ca, cert, key] = [authority.ca, callers.cert, callers.key].map((path) => readFileSync(path));
    const session = connect(`${scheme}://${node.address}`, { ca, cert, key }).on('error', () => {});
    stage.keep({ close: () => session.destroy() });
    await once(session, 'remoteSettings');
    return session;
  }

  /** Floods a node until it asks for a new connection. Resolves to that one, which has a filter. */
  async function open(options = {}) {
    const tokens = { adminToken: TOKEN, clientToken: `client-${TOKEN}` };
    const node = await stage.node({ rules, storeTimeoutMs: 4, ...tokens, ...mode, ...options });
    const first = await dial(node);
    let served = 0;
    const flood = async () => {
      while (!first.closed && !first.destroyed) {
        if ((await call(first, acquire.path, body('first'))).code === status.OK) served++;
      }
    };
    await Promise.all(Array.from({ length: 300 }, flood));
    const session = await dial(node);
    const { message } = await call(session, acquire.path, body('first'));
    expect(acquire.responseDeserialize(message).remaining).toBe(LIMIT - served - 1);
    return session;
  }

  test('a flood is dropped uncharged, and the calls between are read with their own headers', async () => {
    const session = await open();
    const outcomes = { right: new Set(), wrong: new Set() };
    let [sent, served, dropped] = [0, 0, 0];
    const flood = async () => {
      while (dropped < 2000 && !session.destroyed) {
        const token = ++sent % 3 === 0 ? 'wrong' : 'right';
        // Each call adds to the header table, and a few need a CONTINUATION frame.
        const headers = {
          'x-call': `${sent}`.padEnd(sent % 200 === 0 ? 20_000 : 0, '~'),
          ...(token === 'wrong' && { authorization: 'Bearer wrong' }),
        };
        const { code } = await call(session, acquire.path, body('flood'), headers);
        if (code === DROPPED) dropped++;
        else if (code !== status.RESOURCE_EXHAUSTED) outcomes[token].add(code);
        if (code === status.OK) served++;
      }
    };
    await Promise.all(Array.from({ length: 300 }, flood));
    expect(outcomes).toEqual({ right: new Set([status.OK]), wrong: new Set([status.UNAUTHENTICATED]) });
    const { message } = await call(session, acquire.path, body('flood'));
    expect(acquire.responseDeserialize(message).remaining).toBe(LIMIT - served - 1);

    // These are not counted, so only a filter that was still on would refuse them.
    await until('the connection may burst again', async () => {
      const burst = await Promise.all(
        Array.from({ length: 600 }, () => call(session, report.path, framed(Buffer.alloc(0)))),
      );
      const served = burst.every(({ code }) => code === status.OK);
      // An overload ends only after a quiet second, and on a busy machine one burst after another would keep it going.
      if (!served) await elapse(1500);
      return served;
    });
  });

  test("the node knows the caller's address", async () => {
    const { log, text } = recordedLog();
    const session = await open({ log });
    const { path, requestSerialize } = AdminServiceService.setBreaker;
    const request = SetBreakerRequest.fromPartial({ breaker: { name: 'db' }, state: 'forced-open' });
    expect((await call(session, path, framed(requestSerialize(request)))).code).toBe(status.OK);
    expect(text()).toContain(`"peer":"127.0.0.1:${session.socket.localPort}"`);
  });

  test('a filtered connection is asked to move in two steps', async () => {
    const session = await open({ connectionAgeMs: 3000 });
    const first = once(session, 'goaway');
    while (!session.closed) expect((await call(session, acquire.path, body('old'))).code).toBe(status.OK);
    expect((await first).slice(0, 2)).toEqual([constants.NGHTTP2_NO_ERROR, 2 ** 31 - 1]);
  });
});

/** A caller that adds to its header table with each call, whatever it is told. */
async function dialRaw(node) {
  const socket = connectTcp(Number(node.address.split(':')[1]), '127.0.0.1').on('error', () => {});
  stage.keep({ close: () => socket.destroy() });
  await once(socket, 'connect');
  socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
  socket.write(Buffer.concat([frame(FrameType.settings, 0), frame(FrameType.windowUpdate, 0, 2 ** 30)]));
  const literal = (text) => [text.length, ...Buffer.from(text)];
  const fields = {
    ':method': 'POST',
    ':scheme': 'http',
    ':authority': 'weir',
    ':path': acquire.path,
    'content-type': 'application/grpc',
  };
  const block = Buffer.from(
    Object.entries(fields).flatMap(([name, value]) => [0x40, ...literal(name), ...literal(value)]),
  );
  let id = -1;
  const withPayload = (type, flags, payload) => {
    const header = frame(type, id);
    header.writeUIntBE(payload.length, 0, 3);
    header[4] = flags;
    return [header, payload];
  };
  const calls = (count, key) =>
    Buffer.concat(
      Array.from({ length: count }, () => {
        id += 2;
        return [...withPayload(FrameType.headers, 4, block), ...withPayload(FrameType.data, 1, body(key))];
      }).flat(),
    );
  return { socket: socket.resume(), calls };
}

test('a flood that cannot be dropped loses its connection, and others keep theirs', async () => {
  const node = await stage.node({ rules, storeTimeoutMs: 1 });
  // Once a caller has been moved, the next connection from its address has a filter too.
  const first = stage.plain(`ipv4:${node.address}`);
  const ask = () => first.acquire({ checks: [{ rule: 'many', key: 'first' }] }).catch(({ details }) => details);
  await until('calls are dropped', async () =>
    (await Promise.all(Array.from({ length: 600 }, ask))).some((answer) => /^Bandwidth/.test(answer)),
  );
  const { socket, calls } = await dialRaw(node);
  const bystander = stage.plain(node.address);
  await bystander.acquire({ checks: [{ rule: 'many', key: 'calm' }] });
  await until('it is cut', () => {
    if (socket.writable && !socket.writableNeedDrain) socket.write(calls(1000, 'flood'));
    return socket.destroyed;
  });
  expect((await bystander.acquire({ checks: [{ rule: 'many', key: 'calm' }] })).remaining).toBe(LIMIT - 2);
});

test('a caller that does not speak HTTP/2 is turned away', async () => {
  const node = await stage.node({ rules });
  const socket = connectTcp(Number(node.address.split(':')[1]), '127.0.0.1').on('error', () => {});
  socket.resume().write('GET / HTTP/1.1\r\nHost: weir\r\n\r\n');
  await until('it is closed', () => socket.destroyed);
});
