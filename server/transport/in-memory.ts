import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { SyncEnd, SyncListener, Transport } from '../../wire/transport.js';
import { IN_PROCESS } from '../access/caller.js';
import type { Streams } from '../sync/streams.js';

/** Joins clients to a node in the same process. Messages arrive in order, once the code that wrote them has returned. */
export class InMemoryTransport implements Transport {
  private readonly deliveries: Outbox<() => void>;
  private opened = 0;

  constructor(
    private readonly streams: Streams,
    clock: Clock,
  ) {
    this.deliveries = new Outbox(clock, (deliveries) => {
      for (const deliver of deliveries) deliver();
    });
  }

  /** Throws if the node takes no more streams. */
  open(_address: string, client: SyncListener<SyncResponse>): SyncEnd<SyncRequest> {
    let open = true;
    const post = (deliver: () => void): void => this.deliveries.add(() => open && deliver(), true);
    const close = (): void =>
      post(() => {
        open = false;
        node.closed();
        client.closed();
      });
    const endTo = <Message>(receive: (message: Message) => void): SyncEnd<Message> => ({
      unsent: 0,
      write: (message, taken) =>
        post(() => {
          receive(message);
          taken?.();
        }),
      close,
    });
    const caller = { ...IN_PROCESS, address: `${IN_PROCESS.address}:${++this.opened}` };
    const node = this.streams.accept(
      { ...endTo<SyncResponse>((message) => client.message(message)), takesChanges: true },
      caller,
    );
    return endTo(node.message);
  }

  /** Delivers now what has been written. */
  flush(): void {
    this.deliveries.flush();
  }
}
