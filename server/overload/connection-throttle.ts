import { constants, type Http2Session, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { status } from '@grpc/grpc-js';
import { OVERLOADED } from './shedder.js';

/** The stream limit of a narrowed connection. More places take too long to fill; with fewer, its caller queues. */
export const PLACES = 512;
/**
 * From 1.67, nghttp2 closes a connection once some 1,000 request bodies have come for streams that it has reset, and
 * charged calls would then look refused. Node has no option for that limit: `streamResetBurst` is for a caller's resets.
 */
export const CAN_NARROW: boolean = process.versions.nghttp2!.localeCompare('1.67', 'en', { numeric: true }) < 0;
/** Under the usual 64 KiB, the bodies of admitted calls would wait behind those of refused ones. */
const WINDOW_BYTES = 1024 * 1024;
const REFUSAL: OutgoingHttpHeaders = {
  ':status': 200,
  'content-type': 'application/grpc+proto',
  'grpc-status': status.RESOURCE_EXHAUSTED,
  'grpc-message': encodeURI(OVERLOADED),
};

function ignore(): void {}

/**
 * Refuses one connection's calls, and can have Node refuse them before they reach JavaScript, at a fraction of the cost.
 *
 * A stream limit alone would only make the caller queue until its deadlines. But a stream that was answered and is left
 * unread is over for the caller, while Node still counts it. So with most places held by such streams, the caller goes
 * on sending, and Node resets what does not fit with ENHANCE_YOUR_CALM, which gRPC reads as RESOURCE_EXHAUSTED.
 */
export class ConnectionThrottle {
  narrowed = false;
  private held: ServerHttp2Stream[] = [];
  private turnAt = 0;
  private calls = 0;
  private lastId = 0;

  constructor(private readonly session: Http2Session) {}

  /** How many streams Node has refused since the last that came through. A caller's ids go up in twos. */
  missedBefore(stream: ServerHttp2Stream): number {
    const last = this.lastId;
    this.lastId = stream.id!;
    return this.narrowed ? (this.lastId - last) / 2 - 1 : 0;
  }

  /** Counts a call. Returns how many this turn has had. */
  count(turnAt: number): number {
    if (turnAt !== this.turnAt) this.calls = 0;
    this.turnAt = turnAt;
    return ++this.calls;
  }

  /** Lowers the stream limit, and refuses `stream`. */
  narrow(stream: ServerHttp2Stream): void {
    this.narrowed = true;
    this.session.settings({ maxConcurrentStreams: PLACES });
    this.session.setLocalWindowSize(WINDOW_BYTES);
    // Unlike an answer, a reset is sent at once, and the new limit with it.
    stream.on('error', ignore).close(constants.NGHTTP2_ENHANCE_YOUR_CALM);
  }

  /** Refuses `stream`, and holds its place while more than `free` are left. */
  refuse(stream: ServerHttp2Stream, free: number): void {
    if (this.narrowed && this.held.length < PLACES - free) this.held.push(stream.pause());
    else stream.resume();
    stream.on('error', ignore).respond(REFUSAL, { endStream: true });
  }

  /** Lets go of places until `free` are left. */
  release(free: number): void {
    this.held = this.held.filter((stream) => !stream.destroyed);
    for (const stream of this.held.splice(PLACES - free)) stream.resume();
  }

  /** Fails all that the caller has under way. Not as RESOURCE_EXHAUSTED, since a few of those calls may be charged. */
  cut(): void {
    this.session.goaway(constants.NGHTTP2_INTERNAL_ERROR);
    this.session.destroy();
  }

  restore(maxConcurrentStreams: number): void {
    if (this.narrowed) this.session.settings({ maxConcurrentStreams });
  }
}
