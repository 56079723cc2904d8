// Acquire is answered straight from its HTTP/2 stream. Report stays on grpc-js, and shows what a bad call must get.
import { once } from 'node:events';
import { type ClientHttp2Session, connect, constants, createServer } from 'node:http2';
import { gzipSync } from 'node:zlib';
import { status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AcquireRequest, LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { streamTablesOf } from '../../server/transport/grpc/garbage.js';
import { warmUp } from '../../server/transport/grpc/warm-up.js';
import { framed } from '../../wire/grpc-frame.js';
import { recordedLog } from '../rig/log.js';
import { until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const TOKEN = 'client-SECRET-0123456789';
const { acquire, report } = LimiterServiceService;
const rules = { limits: { few: { limit: 5, per: '8760h' } } };
const stage = new Stage();
afterAll(() => stage.close());

let session: ClientHttp2Session;
async function dial(address) {
  const opened = connect(`http://${address}`).on('error', () => {});
  stage.keep({ close: () => opened.destroy() });
  await once(opened, 'remoteSettings');
  return opened;
}
beforeAll(async () => {
  session = await dial((await stage.node({ rules, clientToken: TOKEN })).address);
});

const message = (key, more = {}) =>
  acquire.requestSerialize(AcquireRequest.fromPartial({ checks: [{ rule: 'few', key }], ...more }));

/** `answer` resolves to the HTTP status, the gRPC status and the body. */
function open(path, headers = {}, on = session) {
  const fixed = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc' };
  const stream = on.request({ ...fixed, authorization: `Bearer ${TOKEN}`, ...headers }).on('error', () => {});
  const [fields, chunks] = [{}, [] as Buffer[]];
  stream.on('data', (chunk) => chunks.push(chunk));
  for (const event of ['response', 'trailers']) stream.on(event, (more) => Object.assign(fields, more));
  const answer = once(stream, 'end').then(() => ({
    http: fields[':status'],
    code: fields['grpc-status'] && Number(fields['grpc-status']),
    body: Buffer.concat(chunks).subarray(5),
  }));
  return { stream, answer };
}

function call(path, bytes, headers = {}) {
  const { stream, answer } = open(path, headers);
  stream.end(bytes);
  return answer;
}

const remaining = ({ body }) => acquire.responseDeserialize(body).remaining;
const compressed = (bytes) => framed(bytes).fill(1, 0, 1);
const charge = framed(message('bad'));
const empty = framed(Buffer.alloc(0));

test.each<[string, Buffer, object, number | undefined]>([
  ['no message', Buffer.alloc(0), {}, status.UNIMPLEMENTED],
  ['half a prefix', charge.subarray(0, 3), {}, status.UNIMPLEMENTED],
  ['half a message', charge.subarray(0, -1), {}, status.UNIMPLEMENTED],
  ['two messages', Buffer.concat([empty, empty]), {}, status.UNIMPLEMENTED],
  ['a message over 4 MiB', Buffer.from('0000400001', 'hex'), {}, status.RESOURCE_EXHAUSTED],
  ['no protobuf', framed(Buffer.from('0aff', 'hex')), {}, status.INTERNAL],
  ['a malformed timeout', empty, { 'grpc-timeout': 'soon' }, status.INTERNAL],
  ['an unknown compression', compressed(message('bad')), { 'grpc-encoding': 'zip' }, status.UNIMPLEMENTED],
  ['broken gzip', compressed(message('bad')), { 'grpc-encoding': 'gzip' }, status.INTERNAL],
  ['a wrong token', empty, { authorization: 'Bearer wrong' }, status.UNAUTHENTICATED],
  ['another content type', charge, { 'content-type': 'text/plain' }, undefined],
])('a call with %s fails as on grpc-js, and costs nothing', async (_, bytes, headers, code) => {
  const answer = await call(acquire.path, bytes, headers);
  expect(answer).toEqual(await call(report.path, bytes, headers));
  expect(answer.code).toBe(code);
  expect(remaining(await call(acquire.path, framed(message('bad', { peek: true }))))).toBe(5);
});

test('a message may come byte by byte, be large, or be compressed', async () => {
  const { stream, answer } = open(acquire.path);
  for (const byte of framed(message('good'))) await new Promise((sent) => stream.write(Buffer.of(byte), sent));
  stream.end();
  expect(remaining(await answer)).toBe(4);
  const unknownField = Buffer.concat([Buffer.from('fa7f808040', 'hex'), Buffer.alloc(2 ** 20)]);
  expect(remaining(await call(acquire.path, framed(Buffer.concat([message('good'), unknownField]))))).toBe(3);
  const gzipped = compressed(gzipSync(message('good')));
  expect(remaining(await call(acquire.path, gzipped, { 'grpc-encoding': 'gzip' }))).toBe(2);
  expect(remaining(await call(acquire.path, framed(message('good')), { 'grpc-timeout': '99999999H' }))).toBe(1);
});

test('a call whose request does not end runs out of time, uncharged', async () => {
  const { stream, answer } = open(acquire.path, { 'grpc-timeout': '20m' });
  stream.write(framed(message('late')));
  expect((await answer).code).toBe(status.DEADLINE_EXCEEDED);
  stream.end();
  expect(remaining(await call(acquire.path, framed(message('late'))))).toBe(4);
});

test('a connection may have 4,096 calls open, once its stream limit has grown', async () => {
  const own = await dial((await stage.node({ rules })).address);
  await until('it starts low', () => own.remoteSettings.maxConcurrentStreams === 256);
  const calls = Array.from({ length: 4096 }, () => open(report.path, {}, own));
  await until('it has grown', () => own.remoteSettings.maxConcurrentStreams === 4096);
  for (const { stream } of calls) stream.end(empty);
  const answers = await Promise.all(calls.map(({ answer }) => answer));
  expect(new Set(answers.map(({ code }) => code))).toEqual(new Set([status.OK]));
});

test('a node that stops answers the call under way, and ends a connection that outstays the drain', async () => {
  const node = await stage.node({ rules, drainMs: 1000 });
  const own = await dial(node.address);
  const [answered, stuck] = [open(acquire.path, {}, own), open(acquire.path, {}, own)];
  stuck.answer.catch(() => {});
  await new Promise((resolve) => own.ping(resolve));
  await new Promise((resolve) => own.ping(resolve));
  own.once('goaway', () => answered.stream.end(framed(message('last'))));
  await node.close();
  expect(remaining(await answered.answer)).toBe(4);
  await until('the connection has ended', () => own.destroyed);
  expect(stuck.stream.rstCode).not.toBe(constants.NGHTTP2_NO_ERROR);
});

test("this Node keeps a session's streams where the port looks for them", async () => {
  const server = createServer().listen(0, '127.0.0.1');
  stage.keep({ close: () => void server.close() });
  await once(server, 'listening');
  const client = await dial(`127.0.0.1:${(server.address() as { port: number }).port}`);
  client.request().on('error', () => {});
  const [stream] = await once(server, 'stream');
  stream.on('error', () => {});
  expect([...streamTablesOf(stream.session)!.streams.values()]).toEqual([stream]);
});

test('the warm-up has its calls answered', async () => {
  expect(await warmUp(recordedLog().log, 60_000)).toBe(4096);
});
