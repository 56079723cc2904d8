import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { SyncRequest, SyncResponse } from '../../../proto/gen/weir/v1/limiter.js';
import { CHANGES_HEADER, THIN_HEADER } from '../../../wire/transport.js';
import type { Caller } from '../../access/caller.js';
import type { NodeEnd } from '../../sync/session.js';
import type { Streams } from '../../sync/streams.js';

/** Joins a gRPC call to the node's streams. Throws if they refuse it. */
export function acceptSync(
  streams: Streams,
  call: ServerDuplexStream<SyncRequest, SyncResponse>,
  caller: Caller,
): void {
  const end: NodeEnd = {
    takesChanges: call.metadata.get(CHANGES_HEADER).length > 0,
    thin: call.metadata.get(THIN_HEADER).length > 0,
    get unsent(): number {
      return call.writableLength;
    },
    write: (message, taken) => {
      if (call.writable) call.write(message, taken);
    },
    close: () => call.end(),
    pause: () => call.pause(),
    resume: () => call.resume(),
  };
  const listener = streams.accept(end, caller);
  const closed = (): void => listener.closed();
  call.on('data', listener.message).on('end', listener.finished).on('cancelled', closed).on('close', closed);
}
