import type { Http2Session, Http2Stream } from 'node:http2';
import { canGoAwayInTwoSteps, goAway } from './goaway.js';

/**
 * Asks a unary caller to reconnect once its connection is old, so that new nodes get their share.
 * grpc-js's own maximum age would also cut streams and waiting calls, at the next keep-alive ping.
 */
export class MaxConnectionAge {
  private readonly dueAt = new WeakMap<Http2Session, number>();

  constructor(private readonly ageMs: number) {}

  /** `retries` says that the caller repeats a call that was never read, as gRPC's libraries do and Envoy does not. */
  notice(call: object, retries: boolean = true): void {
    // grpc-js has no public way to a call's connection.
    const session = (call as { call?: { stream?: Http2Stream } }).call?.stream?.session;
    if (session === undefined || session.destroyed) return;
    const now = performance.now();
    const dueAt = this.dueAt.get(session);
    if (dueAt === undefined) {
      this.dueAt.set(session, now + this.ageMs * (0.75 + Math.random() / 4));
    } else if (now > dueAt) {
      if (canGoAwayInTwoSteps(session)) {
        if (!goAway(session)) return;
      } else if (retries) {
        session.goaway();
      }
      this.dueAt.set(session, Number.POSITIVE_INFINITY);
    }
  }
}
