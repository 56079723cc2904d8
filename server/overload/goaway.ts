// The graceful shutdown of RFC 9113, section 6.8: a notice, a round trip, and then the final GOAWAY.
import { writeSync } from 'node:fs';
import type { Http2Session } from 'node:http2';

/** A GOAWAY frame with no error and the highest stream id: "open no more streams; those on their way are served". */
const NOTICE = Buffer.from('000008' + '07' + '00' + '00000000' + '7fffffff' + '00000000', 'hex');

interface TcpHandle {
  readonly fd: number;
  readonly writeQueueSize: number;
}

const noticed = new WeakSet<Http2Session>();

function handleOf(session: Http2Session): TcpHandle | undefined {
  if (session.destroyed || session.closed || session.encrypted) return undefined;
  const handle = (session.socket as { _handle?: TcpHandle } | undefined)?._handle;
  return handle && handle.fd >= 0 ? handle : undefined;
}

/**
 * Node ignores new streams after any GOAWAY that it sends, whatever the id. So the notice is written straight to the
 * socket, which cannot be done under TLS or on Windows.
 */
export function canGoAwayInTwoSteps(session: Http2Session): boolean {
  return handleOf(session) !== undefined;
}

/** Moves the caller to a new connection, and loses none of its calls. False if the notice cannot be sent just now. */
export function goAway(session: Http2Session): boolean {
  if (noticed.has(session)) return true;
  const handle = handleOf(session);
  // Node writes whole frames, so with none of its bytes waiting, this one falls between two.
  if (handle === undefined || handle.writeQueueSize > 0) return false;
  try {
    // Nothing can follow half a frame.
    if (writeSync(handle.fd, NOTICE) < NOTICE.length) session.destroy();
  } catch {
    return false;
  }
  noticed.add(session);
  if (!session.destroyed) session.ping(() => session.destroyed || session.goaway());
  return true;
}
