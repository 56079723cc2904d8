// A caller resets the stream of each call that times out, and nghttp2 fails a connection that has too many resets.
import type { Http2Session, IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { timeoutOf } from '../support/grpc-stream.js';
import { goAway } from './goaway.js';

/** Server options: more resets than a node can read calls, so that `AdmissionController` alone deals with a flood. */
export const RESET_ALLOWANCE = { streamResetBurst: 100_000, streamResetRate: 100_000 } as const;
/** Those options came with Node 22.10. */
export const CAN_ALLOW_RESETS: boolean = process.versions.node.localeCompare('22.10', 'en', { numeric: true }) >= 0;

/** nghttp2 allows 1,000 resets, and this many more each millisecond. */
const REFILL = 33 / 1000;
const MOVE_AT = 500;
const LAST_CHANCE_AT = 950;
/** The rest of a call's time may go on the network. */
const LATE = 0.75;

/** A reset may bear the code for no error. Then it shows only in that the call never got its status. */
function wasReset({ rstCode, sentHeaders, sentTrailers }: ServerHttp2Stream): boolean {
  return rstCode > 0 || (sentTrailers ?? sentHeaders)?.['grpc-status'] === undefined;
}

/** For a Node that cannot raise the limit: moves a caller to a new connection before it is reached. */
export class ResetBudgets {
  private readonly spent = new WeakMap<Http2Session, { resets: number; at: number; ended: boolean }>();

  /** `since` is the earliest that the call may have reached this machine. */
  watch(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, since: number): void {
    const { session } = stream;
    if (session === undefined) return;
    // Node tells nothing of a reset that crosses the answer, so every late answer counts as one.
    stream.on('close', () => {
      if (wasReset(stream) || performance.now() - since > LATE * timeoutOf(headers)) this.count(session);
    });
  }

  private count(session: Http2Session): void {
    const now = performance.now();
    const spent = this.spent.get(session) ?? { resets: 0, at: now, ended: false };
    this.spent.set(session, spent);
    if (spent.ended || session.destroyed) return;
    spent.resets = Math.max(0, spent.resets - (now - spent.at) * REFILL) + 1;
    spent.at = now;
    if (spent.resets >= MOVE_AT) goAway(session);
    if (spent.resets < LAST_CHANCE_AT) return;
    // There is no time for a round trip. After a GOAWAY of its own, nghttp2 counts no more resets.
    spent.ended = true;
    session.goaway();
  }
}
