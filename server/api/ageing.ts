import type { Http2Session, Http2Stream } from 'node:http2';

/**
 * Asks a unary caller to reconnect once its connection is old, so that new nodes get their share.
 * grpc-js's own maximum age would also cut streams and waiting calls, at the next keep-alive ping.
 */
export class Ageing {
  private readonly dueAt = new WeakMap<Http2Session, number>();

  constructor(private readonly ageMs: number) {}

  notice(call: object): void {
    // grpc-js has no public way to a call's connection.
    const session = (call as { call?: { stream?: Http2Stream } }).call?.stream?.session;
    if (session === undefined || session.destroyed) return;
    const now = performance.now();
    const dueAt = this.dueAt.get(session);
    if (dueAt === undefined) {
      this.dueAt.set(session, now + this.ageMs * (0.75 + Math.random() / 4));
    } else if (now > dueAt) {
      this.dueAt.set(session, Number.POSITIVE_INFINITY);
      // Calls under way finish. gRPC clients repeat by themselves those that were never read.
      session.goaway();
    }
  }
}
