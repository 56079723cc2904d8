// gRPC over plain HTTP/2. The same few lines load every server, and leave the cores to it.

import { once } from 'node:events';
import { type ClientHttp2Session, connect } from 'node:http2';
import { until } from '../../test/rig/servers.js';
import { framed, PREFIX_BYTES } from '../../wire/grpc-frame.js';

export type Exchange = (message: Uint8Array) => Promise<Buffer>;

function headersFor(path: string): Record<string, string> {
  return { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
}

/** Waits for the server to listen. */
export async function dial(address: string): Promise<ClientHttp2Session> {
  let session!: ClientHttp2Session;
  await until(`${address} listens`, () => {
    session = connect(`http://${address}`);
    return once(session, 'connect').then(Boolean, () => false);
  });
  return session;
}

export function unary(session: ClientHttp2Session, path: string): Exchange {
  const headers = headersFor(path);
  return (message) =>
    new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      session
        .request(headers)
        .on('data', (chunk) => chunks.push(chunk))
        .on('error', reject)
        .on('end', () =>
          chunks.length > 0
            ? resolve(Buffer.concat(chunks).subarray(PREFIX_BYTES))
            : reject(new Error(`${path} failed`)),
        )
        .end(framed(message));
    });
}

/** For a stream that answers in order. `isAnswer` tells answers from pushes. */
export function streamed(session: ClientHttp2Session, path: string, isAnswer: (message: Buffer) => boolean): Exchange {
  const waiting: ((message: Buffer) => void)[] = [];
  let unread = Buffer.alloc(0);
  const stream = session.request(headersFor(path)).on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= PREFIX_BYTES && unread.length >= PREFIX_BYTES + unread.readUInt32BE(1)) {
      const message = unread.subarray(PREFIX_BYTES, PREFIX_BYTES + unread.readUInt32BE(1));
      unread = unread.subarray(PREFIX_BYTES + message.length);
      if (isAnswer(message)) waiting.shift()!(message);
    }
  });
  return (message) =>
    new Promise((resolve) => {
      waiting.push(resolve);
      stream.write(framed(message));
    });
}
