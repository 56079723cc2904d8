import type { Http2Session, Http2Stream } from 'node:http2';
import { canGoAwayInTwoSteps, goAway } from './goaway.js';

/** Asks a unary caller to reconnect once its connection is old, so that new nodes get their share. Its open calls go on. */
export class MaxConnectionAge {
  private readonly dueAt = new WeakMap<Http2Session, number>();

  constructor(private readonly ageMs: number) {}

  /** `retries` says that the caller repeats a call that was never read, as gRPC's libraries do and Envoy does not. */
  notice({ session }: Http2Stream, retries: boolean): void {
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
