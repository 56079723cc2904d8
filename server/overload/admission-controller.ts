import type { Http2Session, IncomingHttpHeaders, ServerHttp2Stream, ServerOptions } from 'node:http2';
import type { EventLoopUtilization } from 'node:perf_hooks';
import type { Server } from '@grpc/grpc-js';
import { CAN_NARROW, ConnectionThrottle, PLACES } from './connection-throttle.js';
import { EventLoopLag } from './event-loop-lag.js';
import { CAN_ALLOW_RESETS, RESET_ALLOWANCE, ResetBudgets } from './resets.js';
import type { Shedder } from './shedder.js';

const LEAST_SHARE = 16;
/** A flood grows severalfold with each turn that it is let in, so even a small long turn is a warning. */
const FEW_BEFORE = 8;
/** Bounds the memory of held streams. Further connections are refused in JavaScript. */
const MOST_NARROWED: number = CAN_NARROW ? 32 : 0;
/** Node would close a connection after 100 refusals in a row, or 1,000 streams that crossed a new limit. */
const MOST_RESETS = 100_000;
const HOPELESS_BUDGETS = 5;
const BUSY = 0.9;
const RESTED_MS = 1;

/** grpc-js has no public way to a stream before it has made a call of it, which is half the cost of serving it. */
interface Internals {
  commonServerOptions: ServerOptions;
  _streamHandler(interceptors: unknown, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
}

/**
 * Keeps a node serving under a flood of unary calls. Once its event loop falls behind, each connection gets the same
 * share of calls a turn, and the rest are refused unread. So a caller that asks for little is left alone.
 */
export class AdmissionController {
  private readonly lag: EventLoopLag;
  private readonly resets = CAN_ALLOW_RESETS ? undefined : new ResetBudgets();
  private readonly throttles = new Map<Http2Session, ConnectionThrottle>();
  /** At `PLACES`, there is no overload and every call passes. */
  private share = PLACES;
  private narrowed = 0;

  /** Calls to `paths` are counted. `usualPlaces` is the server's own stream limit. */
  constructor(
    private readonly shedder: Shedder,
    private readonly paths: readonly string[],
    private readonly usualPlaces: number,
  ) {
    this.lag = new EventLoopLag(shedder.budgetMs, FEW_BEFORE);
  }

  /** Before the server listens. Its channelz must be off. */
  addToServer(server: Server): void {
    const internals = server as unknown as Internals;
    const { commonServerOptions, _streamHandler: serve } = internals;
    const resets = { maxSessionRejectedStreams: MOST_RESETS, maxSessionInvalidFrames: MOST_RESETS };
    internals.commonServerOptions = { ...commonServerOptions, ...RESET_ALLOWANCE, ...(CAN_NARROW && resets) };
    internals._streamHandler = (interceptors, stream, headers): void => {
      const counted = this.paths.includes(headers[':path']!);
      const passes = this.passes(stream, counted);
      if (counted) this.resets?.watch(stream, headers, this.lag.startedAt - this.lag.lastMs);
      if (passes) serve.call(server, interceptors, stream, headers);
    };
  }

  private passes(stream: ServerHttp2Stream, counted: boolean): boolean {
    if (counted && this.lag.behind(performance.now())) {
      if (this.share === PLACES) this.watch();
      this.share = LEAST_SHARE;
    }
    if (this.share === PLACES || stream.destroyed || stream.closed) return true;
    const throttle = this.inletOf(stream.session!);
    this.shedder.refused += throttle.missedBefore(stream);
    if (!counted) return true;
    const calls = throttle.count(this.lag.startedAt);
    if (calls > this.share) this.turnAway(stream, throttle, calls);
    return calls <= this.share;
  }

  private turnAway(stream: ServerHttp2Stream, throttle: ConnectionThrottle, calls: number): void {
    this.shedder.refused++;
    if (!throttle.narrowed && this.narrowed < MOST_NARROWED) {
      this.narrowed++;
      throttle.narrow(stream);
      return;
    }
    throttle.refuse(stream, this.share);
    if (throttle.narrowed || calls <= PLACES / 2) return;
    // Even refusing cannot keep up, so its calls would only expire, and everyone else's behind them.
    if (performance.now() - this.lag.startedAt > HOPELESS_BUDGETS * this.shedder.budgetMs) throttle.cut();
  }

  private inletOf(session: Http2Session): ConnectionThrottle {
    if (!this.throttles.has(session)) this.throttles.set(session, new ConnectionThrottle(session));
    return this.throttles.get(session)!;
  }

  private watch(): void {
    const since = performance.eventLoopUtilization();
    setTimeout(() => this.adjust(performance.eventLoopUtilization(since)), this.shedder.budgetMs).unref();
  }

  /** Halves the share if long turns with no rest made this timer late, and else raises it. */
  private adjust({ active, idle, utilization }: EventLoopUtilization): void {
    // Short turns may only mean that refusing works. The overload is over when the node also has time to spare.
    const most = utilization < BUSY ? PLACES : PLACES / 2;
    // A CPU quota makes the timer late too, but a node that found time to rest is refusing too much.
    const late = active > 1.5 * this.shedder.budgetMs && idle < RESTED_MS;
    this.share = late ? Math.max(LEAST_SHARE, this.share >> 1) : Math.min(most, Math.ceil(this.share * 1.25));
    const over = this.share === PLACES;
    for (const [session, throttle] of this.throttles) {
      throttle.release(this.share);
      if (!over && !session.destroyed) continue;
      if (!session.destroyed) throttle.restore(this.usualPlaces);
      this.narrowed -= Number(throttle.narrowed);
      this.throttles.delete(session);
    }
    if (!over) this.watch();
  }
}
