// The graceful shutdown of RFC 9113, section 6.8: a notice, a round trip, and then the final GOAWAY.
import { writeSync } from 'node:fs';
import { constants, type Http2Session } from 'node:http2';
import { filteredSocketOf } from './filtered-socket.js';
import { FrameType, frame, MAX_STREAM_ID } from './frames.js';

/** A GOAWAY frame with no error and the highest stream id: "open no more streams; those on their way are served". */
const NOTICE: Buffer = frame(FrameType.goaway, 0, MAX_STREAM_ID, constants.NGHTTP2_NO_ERROR);

interface TcpHandle {
  readonly fd: number;
  readonly writeQueueSize: number;
}

const noticed = new WeakSet<Http2Session>();

function handleOf(session: Http2Session): TcpHandle | undefined {
  if (session.encrypted) return undefined;
  const handle = (session.socket as { _handle?: TcpHandle } | undefined)?._handle;
  return handle && handle.fd >= 0 ? handle : undefined;
}

/**
 * Node ignores new streams after any GOAWAY that it sends, whatever the id. So the notice is written straight to the
 * socket. Without a frame filter, that cannot be done under TLS or on Windows.
 */
export function canGoAwayInTwoSteps(session: Http2Session): boolean {
  return !session.destroyed && !session.closed && (filteredSocketOf(session) ?? handleOf(session)) !== undefined;
}

function writeNotice(session: Http2Session): boolean {
  const filtered = filteredSocketOf(session);
  if (filtered) {
    filtered.send(NOTICE);
    return true;
  }
  const { fd, writeQueueSize } = handleOf(session)!;
  // Node writes whole frames, so with none of its bytes waiting, this one falls between two.
  if (writeQueueSize > 0) return false;
  try {
    // Nothing can follow half a frame.
    if (writeSync(fd, NOTICE) < NOTICE.length) session.destroy();
    return true;
  } catch {
    return false;
  }
}

/** Moves the caller to a new connection, and loses none of its calls. False if the notice cannot be sent just now. */
export function goAway(session: Http2Session): boolean {
  if (noticed.has(session)) return true;
  if (!canGoAwayInTwoSteps(session) || !writeNotice(session)) return false;
  noticed.add(session);
  if (!session.destroyed) session.ping(() => session.destroyed || session.goaway());
  return true;
}
