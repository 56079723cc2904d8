// A process serves its first calls ten times as slowly, and a crowd of them would pass Envoy's timeout.

import { once } from 'node:events';
import { connect } from 'node:net';
import type { Logger } from 'pino';
import {
  RateLimitResponse_Code as Code,
  RateLimitRequest,
  RateLimitResponse,
} from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { within } from '../../../runtime/deadline.js';
import { framed } from '../../../wire/grpc-frame.js';
import { Access } from '../../access/access.js';
import { Certificates } from '../../access/certificates.js';
import { AdmissionController } from '../../overload/admission-controller.js';
import { Flag, FrameType, frame } from '../../overload/frames.js';
import { Shedder } from '../../overload/shedder.js';
import { AuthInterceptor } from '../auth-interceptor.js';
import { serveDirectly } from './direct.js';
import { SHOULD_RATE_LIMIT_PATH, shouldRateLimit } from './envoy.js';
import { Http2Port } from './port.js';

const ROUNDS = 64;
const CALLS_A_ROUND = 64;
const END_STREAM = 1;
const HOST = '127.0.0.1';
const FIELDS = {
  ...{ ':method': 'POST', ':scheme': 'http', ':authority': 'weir', ':path': SHOULD_RATE_LIMIT_PATH },
  ...{ 'content-type': 'application/grpc', 'grpc-timeout': '20S' },
};
const REQUEST = { domain: 'a', descriptors: [{ entries: [{ key: 'b', value: 'c' }] }] };
const RESPONSE = {
  overallCode: Code.OK,
  statuses: [{ code: Code.OK, currentLimit: {}, durationUntilReset: { seconds: 1 } }],
};

function withPayload(type: number, flags: number, id: number, payload: Buffer): Buffer[] {
  const header = frame(type, id);
  header.writeUIntBE(payload.length, 0, 3);
  header[4] = flags;
  return [header, payload];
}

/** As bytes, since Node's HTTP/2 client would slow the code that it shares with the server. */
function calls(firstId: number): Buffer {
  const literal = (text: string): number[] => [text.length, ...Buffer.from(text)];
  const block = Buffer.from(
    Object.entries(FIELDS).flatMap(([name, value]) => [0, ...literal(name), ...literal(value)]),
  );
  const body = framed(RateLimitRequest.encode(RateLimitRequest.fromPartial(REQUEST)).finish());
  const ids = Array.from({ length: CALLS_A_ROUND }, (_, i) => firstId + 2 * i);
  return Buffer.concat(
    ids.flatMap((id) => [
      ...withPayload(FrameType.headers, Flag.endHeaders, id, block),
      ...withPayload(FrameType.data, END_STREAM, id, body),
    ]),
  );
}

/** Serves made-up calls on a loopback port of its own, with a constant answer. Resolves to how many it answered. */
export async function warmUp(log: Logger, withinMs: number = 2000): Promise<number> {
  let answered = 0;
  const response = RateLimitResponse.fromPartial(RESPONSE);
  const answer = async (): Promise<RateLimitResponse> => {
    answered++;
    return response;
  };
  const access = new Access({ tokens: { client: [], admin: [] }, mutual: false, open: true });
  const method = shouldRateLimit({ answer }, new AuthInterceptor(access, 'client', log));
  const admission = new AdmissionController(new Shedder(withinMs));
  const port = new Http2Port((stream, headers) => {
    if (admission.admits(stream, headers) && !serveDirectly(method, stream, headers)) stream.destroy();
  }, admission);
  const socket = connect(await port.listen({ host: HOST, port: 0 }, new Certificates('tls', {}, log)), HOST);
  const send = async (): Promise<void> => {
    socket
      .setNoDelay()
      .on('error', () => {})
      .resume()
      .write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
    socket.write(Buffer.concat([frame(FrameType.settings, 0), frame(FrameType.windowUpdate, 0, 2 ** 30)]));
    for (let round = 0; round < ROUNDS; round++) {
      socket.write(calls(1 + 2 * round * CALLS_A_ROUND));
      while (answered < (round + 1) * CALLS_A_ROUND) await once(socket, 'data');
    }
  };
  try {
    await within(withinMs, 'the warm-up', send());
    return answered;
  } finally {
    socket.destroy();
    port.destroy();
    await port.close();
  }
}
