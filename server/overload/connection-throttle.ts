import { constants, type Http2Session, type ServerHttp2Stream } from 'node:http2';
import { status } from '@grpc/grpc-js';
import { endWithStatus } from '../support/grpc-stream.js';
import { filteredSocketOf } from './filtered-socket.js';
import type { CallLimit } from './frame-filter.js';
import { canGoAwayInTwoSteps, goAway } from './goaway.js';
import { OVERLOADED, type Shedder } from './shedder.js';

/** Under the usual 64 KiB, the bodies of admitted calls would wait behind those of refused ones. */
const WINDOW_BYTES = 4 * 1024 * 1024;

function ignore(): void {}

/** Holds one connection to its share of calls a turn. Its frame filter, if any, drops the excess. */
export class ConnectionThrottle implements CallLimit {
  /** Calls over the share that Node had to read. */
  undropped = 0;
  readonly filtered: boolean;
  private widened = false;
  private moved = false;
  private turnAt = 0;
  private calls = 0;
  /** Calls that the filter has seen in this turn. Node may read them in the next. */
  private arrivals = 0;
  private allowance = 0;

  constructor(
    private readonly session: Http2Session,
    private readonly shedder: Shedder,
    private readonly share: () => number,
  ) {
    this.filtered = filteredSocketOf(session) !== undefined;
  }

  /** Counts a call that Node has read. Returns how many this turn has had. */
  count(turnAt: number): number {
    if (turnAt !== this.turnAt) this.calls = 0;
    this.turnAt = turnAt;
    return ++this.calls;
  }

  admits(): boolean {
    if (this.arrivals === 0) {
      setImmediate(() => (this.arrivals = 0));
      // While answers wait for the caller's flow-control window, more calls would be charged only to expire behind them.
      this.allowance = this.session.state.remoteWindowSize === 0 ? 0 : this.share();
    }
    return ++this.arrivals <= this.allowance;
  }

  exceeded(dropped: boolean): void {
    if (dropped) this.shedder.refused++;
    else this.undropped++;
  }

  refuse(stream: ServerHttp2Stream): void {
    this.shedder.refused++;
    endWithStatus(stream.resume().on('error', ignore), status.RESOURCE_EXHAUSTED, OVERLOADED);
    if (!this.filtered) this.undropped++;
    if (!this.widened) this.session.setLocalWindowSize(WINDOW_BYTES);
    this.widened = true;
    this.filter();
  }

  /** Has the frame filter, if any, drop the excess from now on. */
  filter(): void {
    filteredSocketOf(this.session)?.frames.setLimit(this);
  }

  /** Asks the caller to reconnect. True if this call did so. */
  move(): boolean {
    if (this.moved) return false;
    if (!canGoAwayInTwoSteps(this.session)) this.session.goaway();
    else if (!goAway(this.session)) return false;
    this.moved = true;
    return true;
  }

  /** Fails all that the caller has under way. Not as RESOURCE_EXHAUSTED, since a few of those calls may be charged. */
  cut(): void {
    this.session.goaway(constants.NGHTTP2_INTERNAL_ERROR);
    this.session.destroy();
  }

  lift(): void {
    filteredSocketOf(this.session)?.frames.setLimit(undefined);
  }
}
