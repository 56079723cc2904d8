import type { Socket } from 'node:net';
import { Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { WeirError } from '../core/error.js';
import type { SyncRequest, SyncResponse } from '../proto/gen/weir/v1/limiter.js';
import { exposingSocket } from './channel.js';
import type { Credentials } from './credentials.js';
import { LIMITER_SERVICE } from './serializers.js';
import { CHANGES_HEADER, type SyncEnd, type SyncListener, type Transport } from './transport.js';

/** A `Sync` call on a connection of its own. Once the node has spoken, it does not keep the process alive. */
class GrpcSyncEnd implements SyncEnd<SyncRequest> {
  private readonly client: Client;
  private readonly call: ClientDuplexStream<SyncRequest, SyncResponse>;
  private socket: Socket | undefined;
  private closed = false;

  constructor(
    address: string,
    credentials: Credentials,
    private readonly listener: SyncListener<SyncResponse>,
  ) {
    const exposing = exposingSocket(credentials.credentials(), (socket) => {
      this.socket = socket;
    });
    this.client = new Client(address, exposing, credentials.channelOptions);
    const { path, requestSerialize, responseDeserialize } = LIMITER_SERVICE.sync;
    const metadata = credentials.metadata();
    metadata.set(CHANGES_HEADER, '1');
    this.call = this.client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, metadata);
    this.call.once('data', () => this.socket?.unref());
    this.call.on('data', (message: SyncResponse) => {
      if (!this.closed) listener.message(message);
    });
    this.call.on('error', (cause: ServiceError) => {
      const code = cause.code === status.UNAUTHENTICATED ? 'unauthenticated' : 'unavailable';
      this.close(new WeirError(code, cause.message, { cause }));
    });
    this.call.on('end', () => this.close());
  }

  get unsent(): number {
    return this.call.writableLength;
  }

  write(message: SyncRequest, taken?: () => void): void {
    this.call.write(message, taken);
  }

  close(error?: WeirError): void {
    if (this.closed) return;
    this.closed = true;
    this.call.cancel();
    this.client.close();
    this.socket?.unref();
    this.listener.closed(error);
  }
}

export function grpcTransport(credentials: Credentials): Transport {
  return { open: (address, listener) => new GrpcSyncEnd(address, credentials, listener) };
}
