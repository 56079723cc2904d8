import type { Socket } from 'node:net';
import { Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { type ErrorCode, WeirError } from '../../core/error.js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { deadline } from '../deadline.js';
import { exposingSocket } from './channel.js';
import type { Identity } from './identity.js';
import { LIMITER_SERVICE } from './service.js';

export type Request = Pick<SyncRequest, 'batch' | 'report'>;

export interface StreamEvents {
  push(stream: Stream, message: SyncResponse): void;
  /** A request ran out of time and the node said nothing at all meanwhile. */
  silent(stream: Stream): void;
  ended(stream: Stream, error: WeirError): void;
}

interface Pending {
  resolve(response: SyncResponse): void;
  reject(error: Error): void;
  cancel(): void;
}

/** One `Sync` stream on a connection of its own. Only a request that waits keeps the process alive. */
export class Stream {
  private readonly client: Client;
  private readonly call: ClientDuplexStream<SyncRequest, SyncResponse>;
  private readonly pending = new Map<number, Pending>();
  private socket: Socket | undefined;
  private lastId = 0;
  private received = 0;
  private retired = false;
  private ended = false;

  constructor(
    readonly address: string,
    identity: Identity,
    private readonly events: StreamEvents,
  ) {
    const exposing = exposingSocket(identity.credentials(), (socket) => {
      this.socket = socket;
    });
    this.client = new Client(address, exposing, identity.channelOptions);
    const { path, requestSerialize, responseDeserialize } = LIMITER_SERVICE.sync;
    this.call = this.client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, identity.metadata());
    this.call.on('data', (message: SyncResponse) => this.receive(message));
    this.call.on('error', (error) => this.end(error));
    this.call.on('end', () => this.end());
  }

  request({ batch, report }: Request, timeoutMs: number): Promise<SyncResponse> {
    return new Promise((resolve, reject) => {
      this.lastId = (this.lastId % 0x3fffffff) + 1;
      const id = this.lastId;
      const received = this.received;
      const cancel = deadline(timeoutMs, () => {
        this.take(id)?.reject(new WeirError('unavailable', `${this.address} did not answer in time`));
        if (this.received === received) this.events.silent(this);
      });
      this.pending.set(id, { resolve, reject, cancel });
      this.call.write({ id, batch, report });
    });
  }

  /** Ends the stream once the requests on it have their answers. */
  retire(): void {
    this.retired = true;
    if (this.pending.size === 0) this.end();
  }

  end(cause: Error = new Error('the stream was closed')): void {
    if (this.ended) return;
    this.ended = true;
    const code = (cause as ServiceError).code === status.UNAUTHENTICATED ? 'unauthenticated' : 'unavailable';
    const error = new WeirError(code, `${this.address}: ${cause.message}`, { cause });
    for (const id of this.pending.keys()) this.take(id)?.reject(error);
    this.call.cancel();
    this.client.close();
    this.socket?.unref();
    this.events.ended(this, error);
  }

  private receive(message: SyncResponse): void {
    if (this.ended) return;
    if (this.received++ === 0) this.socket?.unref();
    if (message.id === 0) {
      this.events.push(this, message);
    } else if (message.fault) {
      this.take(message.id)?.reject(new WeirError(message.fault.code as ErrorCode, message.fault.message));
    } else {
      this.take(message.id)?.resolve(message);
    }
  }

  private take(id: number): Pending | undefined {
    const pending = this.pending.get(id);
    this.pending.delete(id);
    pending?.cancel();
    if (this.retired && this.pending.size === 0) this.end();
    return pending;
  }
}
