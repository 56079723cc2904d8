import type { Http2Session, IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import type { EventLoopUtilization } from 'node:perf_hooks';
import { isOpen } from '../support/grpc-stream.js';
import { ConnectionThrottle } from './connection-throttle.js';
import { EventLoopLag } from './event-loop-lag.js';
import { filteredSocketOf } from './filtered-socket.js';
import { CAN_ALLOW_RESETS, ResetBudgets } from './resets.js';
import type { Shedder } from './shedder.js';
import { StreamLimit } from './stream-limit.js';

const LEAST_SHARE = 16;
const FULL_SHARE = 512;
/** A flood grows severalfold with each turn that it is let in, so even a small long turn is a warning. */
const FEW_BEFORE = 8;
/** More than a caller can have sent before it was asked to stop using its header table. */
const MOST_UNDROPPED = 8192;
/** A connection with this many refusals in one overload is flooding, and not just catching up after a stall. */
const MOVE_AT = 64;
/** How long a caller that was asked to reconnect may take to do so. */
const MOVE_MS = 10_000;
const HOPELESS_BUDGETS = 5;
const BUSY = 0.9;
const RESTED_MS = 1;

/**
 * Keeps a node serving under a flood of unary calls. Once its event loop falls behind, each connection gets the same
 * share of calls a turn, and the rest are refused unread. So a caller that asks for little is left alone.
 *
 * Refusing a call that Node has read costs too much for a large flood, and a frame filter would slow every connection.
 * So a caller that floods is asked to reconnect, and only its new connection gets a filter.
 */
export class AdmissionController {
  private readonly lag: EventLoopLag;
  private readonly resets = CAN_ALLOW_RESETS ? undefined : new ResetBudgets();
  private readonly throttles = new Map<Http2Session, ConnectionThrottle>();
  /** At `FULL_SHARE`, there is no overload and every call passes. */
  private share = FULL_SHARE;

  /** The addresses that were just asked to reconnect, each with the timer that forgets it. */
  private readonly moving = new Map<string | undefined, NodeJS.Timeout>();

  constructor(private readonly shedder: Shedder) {
    this.lag = new EventLoopLag(shedder.budgetMs, FEW_BEFORE);
  }

  /** Counts a call. If false, it has been refused. */
  admits(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): boolean {
    const passes = this.passes(stream);
    this.resets?.watch(stream, headers, this.lag.startedAt - this.lag.lastMs);
    return passes;
  }

  /** Whether a new connection needs a frame filter. */
  filters({ remoteAddress }: Socket): boolean {
    return this.moving.has(remoteAddress);
  }

  /** Call with each new connection. */
  accept(session: Http2Session): void {
    const socket = filteredSocketOf(session);
    if (socket === undefined) {
      new StreamLimit(session, (lateMs) => this.share < FULL_SHARE || lateMs > this.shedder.budgetMs);
      return;
    }
    // The caller brings its whole backlog, so the filter must be at work before the first call.
    socket.onSettings = (): void => {
      if (this.share < FULL_SHARE) this.throttleOf(session).filter();
    };
  }

  private passes(stream: ServerHttp2Stream): boolean {
    // Node announces a turn's calls before it serves any, so a long turn may show only once it is over.
    if (this.lag.behind(performance.now()) || this.lag.endedBehind) {
      if (this.share === FULL_SHARE) this.watch();
      this.share = LEAST_SHARE;
    }
    if (this.share === FULL_SHARE || !isOpen(stream)) return true;
    const throttle = this.throttleOf(stream.session!);
    const calls = throttle.count(this.lag.startedAt);
    if (calls > this.share) this.turnAway(stream, throttle, calls);
    return calls <= this.share;
  }

  private turnAway(stream: ServerHttp2Stream, throttle: ConnectionThrottle, calls: number): void {
    const session = stream.session!;
    throttle.refuse(stream);
    if (!throttle.filtered && throttle.undropped >= MOVE_AT && throttle.move()) this.expect(session);
    if (throttle.undropped <= MOST_UNDROPPED || calls <= FULL_SHARE / 2) return;
    // Even refusing cannot keep up, so its calls would only expire, and everyone else's behind them.
    if (performance.now() - this.lag.startedAt > HOPELESS_BUDGETS * this.shedder.budgetMs) throttle.cut();
  }

  private expect(session: Http2Session): void {
    const address = session.socket?.remoteAddress;
    clearTimeout(this.moving.get(address));
    this.moving.set(address, setTimeout(() => this.moving.delete(address), MOVE_MS).unref());
  }

  private throttleOf(session: Http2Session): ConnectionThrottle {
    if (!this.throttles.has(session))
      this.throttles.set(session, new ConnectionThrottle(session, this.shedder, () => this.share));
    return this.throttles.get(session)!;
  }

  private watch(): void {
    const since = performance.eventLoopUtilization();
    setTimeout(() => this.adjust(performance.eventLoopUtilization(since)), this.shedder.budgetMs).unref();
  }

  /** Halves the share if long turns with no idle time made this timer late, and else raises it. */
  private adjust({ active, idle, utilization }: EventLoopUtilization): void {
    // Short turns may only mean that refusing works. The overload is over when the node also has time to spare.
    const most = utilization < BUSY ? FULL_SHARE : FULL_SHARE / 2;
    // A CPU quota makes the timer late too, but a node that had idle time is refusing too much.
    const late = active > 1.5 * this.shedder.budgetMs && idle < RESTED_MS;
    this.share = late ? Math.max(LEAST_SHARE, this.share >> 1) : Math.min(most, Math.ceil(this.share * 1.25));
    const over = this.share === FULL_SHARE;
    for (const [session, throttle] of this.throttles) {
      if (!over && !session.destroyed) continue;
      throttle.lift();
      this.throttles.delete(session);
    }
    if (!over) this.watch();
  }
}
