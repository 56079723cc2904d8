import type { MethodDefinition } from '@grpc/grpc-js';
import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';

/** A node's connection to another. It reconnects by itself. */
export interface PeerConnection {
  /** The last attempt to connect failed. */
  readonly failing: boolean;
  /** The caller keeps its own deadline. After `abandonMs` it has no use for an answer. */
  forward(request: ForwardRequest, abandonMs: number): Promise<ForwardResponse>;
  /** Calls a unary method of any of the node's services. Only admin calls and health checks need it. */
  ask?<Request, Response>(
    method: MethodDefinition<Request, Response>,
    request: Request,
    timeoutMs: number,
  ): Promise<Response>;
  close(): void;
}

/** How nodes reach each other: over gRPC, or through a simulated network. */
export interface PeerTransport {
  connect(address: string): PeerConnection;
}

/** For a node that is its own cluster. */
export const NO_PEERS: PeerTransport = {
  connect: (address) => {
    throw new Error(`this node has no way to reach ${address}`);
  },
};
