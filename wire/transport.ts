import type { SyncRequest, SyncResponse } from '../proto/gen/weir/v1/limiter.js';

/** gRPC metadata by which a client asks for `SyncResponse.rule_changes`. */
export const CHANGES_HEADER = 'weir-rule-changes';
/** The same for `SyncResponse.summary`. */
export const THIN_HEADER = 'weir-thin';

/** One end of a `Sync` stream, whatever carries it. */
export interface SyncEnd<Out> {
  /** Messages that have been written, and that the other end has yet to take. */
  readonly unsent: number;
  /** `taken` is called once the message is no longer among the unsent. */
  write(message: Out, taken?: () => void): void;
  /** Ends the stream. Each end's listener hears of it once. */
  close(): void;
}

export interface SyncListener<In> {
  message(message: In): void;
  /** The other end will write no more, and still reads. */
  finished?(): void;
  /** With no error, it ended in good order. An error is a `WeirError`, such as `unauthenticated` or `unavailable`. */
  closed(error?: Error): void;
}

/** How a client reaches nodes: over gRPC, within its process, or through a simulated network. */
export interface Transport {
  /** The listener is never called before this returns. */
  open(address: string, listener: SyncListener<SyncResponse>): SyncEnd<SyncRequest>;
}
