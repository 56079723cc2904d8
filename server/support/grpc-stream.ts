// What gRPC puts in the headers of an HTTP/2 stream.
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';

export const GRPC_CONTENT_TYPE = 'application/grpc+proto';
const TIMEOUT = /^\d{1,8}[HMSmun]$/;
const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** In milliseconds. Infinity if the call has none, and NaN if it is malformed. */
export function timeoutOf(headers: IncomingHttpHeaders): number {
  const text = headers['grpc-timeout'] as string | undefined;
  if (text === undefined) return Number.POSITIVE_INFINITY;
  return TIMEOUT.test(text) ? Number.parseInt(text, 10) * UNIT_MS[text[text.length - 1]!]! : Number.NaN;
}

export function isOpen(stream: ServerHttp2Stream): boolean {
  return !stream.destroyed && !stream.closed;
}

/** Ends a call with a status and no message. */
export function endWithStatus(stream: ServerHttp2Stream, code: number, details: string): void {
  if (!isOpen(stream)) return;
  stream.respond(
    { ':status': 200, 'content-type': GRPC_CONTENT_TYPE, 'grpc-status': code, 'grpc-message': encodeURI(details) },
    { endStream: true },
  );
}
