import type { Http2Session, Http2Stream } from 'node:http2';

export const MOST_STREAMS = 4096;
const LEAST_STREAMS = 256;
const RAISE_MS = 10;
const QUIET_MS = 10_000;

/**
 * Keeps a connection's stream limit a little above what it uses. A sudden flood then waits in the caller, which can
 * still take it to another connection, and not in the socket, from where Node must read every call to refuse it.
 */
export class StreamLimit {
  private limit = LEAST_STREAMS;
  private open = 0;
  /** The most that were open since the last quiet check. */
  private peak = 0;
  private raising = false;

  /** The limit doubles soon after it is half used, unless the node is `overloaded`, going by how late a timer was. */
  constructor(
    private readonly session: Http2Session,
    private readonly overloaded: (lateMs: number) => boolean,
  ) {
    this.set(LEAST_STREAMS);
    const timer = setInterval(() => this.lower(), QUIET_MS).unref();
    session.on('stream', this.opened).on('close', () => clearInterval(timer));
  }

  private readonly opened = (stream: Http2Stream): void => {
    if (stream.destroyed) return;
    stream.on('close', this.closed);
    this.peak = Math.max(this.peak, ++this.open);
    if (this.raising || 2 * this.open <= this.limit || this.limit === MOST_STREAMS) return;
    this.raiseSoon();
  };

  private readonly closed = (): void => {
    this.open--;
  };

  private raiseSoon(): void {
    this.raising = true;
    const dueAt = performance.now() + RAISE_MS;
    setTimeout(() => {
      this.raising = false;
      if (!this.overloaded(performance.now() - dueAt)) this.set(2 * this.limit);
      else if (this.open > 0) this.raiseSoon();
    }, RAISE_MS).unref();
  }

  private lower(): void {
    if (!this.raising && this.limit > LEAST_STREAMS && 8 * this.peak < this.limit) this.set(this.limit / 2);
    this.peak = this.open;
  }

  private set(limit: number): void {
    if (this.session.destroyed || this.session.closed) return;
    this.limit = limit;
    this.session.settings({ maxConcurrentStreams: limit });
  }
}
