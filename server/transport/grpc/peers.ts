import { connectivityState, type MethodDefinition, type ServiceError } from '@grpc/grpc-js';
import {
  type ForwardRequest,
  type ForwardResponse,
  PeerServiceClient,
  PeerServiceService,
} from '../../../proto/gen/weir/v1/peer.js';
import type { Credentials } from '../../../wire/credentials.js';
import { callUnary } from '../../../wire/unary.js';
import type { PeerConnection, PeerTransport } from '../../cluster/peer-transport.js';

class GrpcPeerConnection implements PeerConnection {
  private readonly client: PeerServiceClient;

  constructor(
    address: string,
    private readonly credentials: Credentials,
  ) {
    this.client = new PeerServiceClient(address, credentials.credentials(), credentials.channelOptions);
    // Connects now, so that the first call need not wait for it.
    this.client.getChannel().getConnectivityState(true);
  }

  get failing(): boolean {
    return this.client.getChannel().getConnectivityState(true) === connectivityState.TRANSIENT_FAILURE;
  }

  forward(request: ForwardRequest, abandonMs: number): Promise<ForwardResponse> {
    return this.ask(PeerServiceService.forward, request, abandonMs).catch((cause: ServiceError) => {
      throw new Error(cause.details ?? cause.message, { cause });
    });
  }

  ask<Request, Response>(
    method: MethodDefinition<Request, Response>,
    request: Request,
    timeoutMs: number,
  ): Promise<Response> {
    return callUnary(this.client, method, request, this.credentials.metadata(), timeoutMs);
  }

  close(): void {
    this.client.close();
  }
}

/** `credentials` is asked for each new connection, since certificates are renewed. */
export function grpcPeerTransport(credentials: () => Credentials): PeerTransport {
  return { connect: (address) => new GrpcPeerConnection(address, credentials()) };
}
