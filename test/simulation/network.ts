// The network between processes, and the transports on it that clients and nodes are given.
import { WeirError } from '../../core/error.js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';
import type { PeerTransport } from '../../server/cluster/peer-transport.js';
import type { SyncEnd, SyncListener, Transport } from '../../wire/transport.js';
import { type Process, world } from './world.js';

/** What listens at an address. */
export interface Server {
  readonly process: Process;
  /** Messages that it has received, from clients and from other nodes. */
  received: number;
  accept(end: SyncEnd<SyncResponse>, from: Process): SyncListener<SyncRequest>;
  forward(request: ForwardRequest, from: Process): Promise<ForwardResponse>;
}

export const servers = new Map<string, Server>();

function delay(from: Process, to: Process): number {
  return world.between(0.1, 1) + (from.slow + to.slow > 0 ? world.random() ** 3 * 1500 : 0);
}

/** One direction of a connection. It keeps its order. */
export class Pipe {
  private lastAt = 0;

  constructor(
    private readonly from: Process,
    private readonly to: Process,
  ) {}

  /** False if the message is lost. */
  send(deliver: () => void, repeatable = false): boolean {
    const { from, to } = this;
    if (from.cutOff + to.cutOff > 0 || (from.lossy + to.lossy > 0 && world.random() < 0.2)) return false;
    this.lastAt = Math.max(this.lastAt, world.now + delay(from, to));
    world.at(this.lastAt, to, deliver);
    if (repeatable && from.repeating + to.repeating > 0) world.at(this.lastAt + world.between(0, 300), to, deliver);
    return true;
  }
}

type Message = SyncRequest | SyncResponse;

/** One end of a `Sync` stream. */
class End implements SyncEnd<Message> {
  readonly unsent = 0;
  open = true;
  other!: End;
  /** A node's end has none until it is accepted. */
  listener: SyncListener<Message> | undefined;
  private readonly pipe: Pipe;

  /** Only a node's end has `server`. */
  constructor(
    private readonly process: Process,
    to: Process,
    private readonly server?: Server,
  ) {
    this.pipe = new Pipe(process, to);
  }

  write(message: Message, taken?: () => void): void {
    if (!this.open) return;
    const { other } = this;
    // Only a report may come twice: nothing ever sends a batch again.
    const repeatable = other.server !== undefined && message.report !== undefined;
    const deliver = () => {
      if (other.server) other.server.received++;
      if (other.open) other.listener?.message(message);
    };
    // A push cannot go missing from a stream that lives on.
    if (!this.pipe.send(deliver, repeatable) && message.id === 0) {
      this.reset(world.between(1, 500));
      other.reset(world.between(1, 500));
      this.open = false;
    }
    if (taken) queueMicrotask(taken);
  }

  close(): void {
    this.open = false;
    this.hearOfEnd(0);
    this.other.reset(1);
  }

  reset(afterMs: number): void {
    this.hearOfEnd(afterMs, new WeirError('unavailable', 'connection reset'));
  }

  private hearOfEnd(afterMs: number, error?: Error): void {
    world.at(world.now + afterMs, this.process, () => {
      const { listener } = this;
      this.open = false;
      this.listener = undefined;
      listener?.closed(error);
    });
  }
}

const accepted = new WeakMap<Process, End[]>();

/** Kills a node, whose kernel then resets its connections. */
export function kill(process: Process): void {
  process.alive = false;
  for (const end of accepted.get(process) ?? []) end.other.reset(1);
}

export function transportOf(here: Process): Transport {
  return {
    open(address, listener) {
      const server = servers.get(address);
      const there = server?.process ?? world.outside;
      const [near, far] = [new End(here, there), new End(there, here, server)];
      [near.other, far.other, near.listener] = [far, near, listener];
      if (!server?.process.alive) {
        near.reset(1);
        return near;
      }
      if (!accepted.has(there)) accepted.set(there, []);
      accepted.get(there)!.push(far);
      new Pipe(here, there).send(() => {
        try {
          if (far.open) far.listener = server.accept(far, here);
        } catch (error) {
          if (!(error instanceof WeirError)) throw error;
          near.reset(1);
        }
      });
      return near;
    },
  };
}

export function peerTransportOf(here: Process): PeerTransport {
  const forward = (server: Server, request: ForwardRequest) =>
    new Promise<ForwardResponse>((resolve, reject) => {
      const there = server.process;
      if (here.cutFromPeers + there.cutFromPeers > 0) return;
      const serve = () => {
        server.received++;
        server.forward(request, here).then(
          (response) => new Pipe(there, here).send(() => resolve(response)),
          (error) => new Pipe(there, here).send(() => reject(new Error(error.message))),
        );
      };
      new Pipe(here, there).send(serve, request.batch === undefined && !request.schedule?.refunds.length);
    });
  return {
    connect: (address) => ({
      get failing() {
        return !servers.get(address)?.process.alive;
      },
      forward: (request) => forward(servers.get(address)!, request),
      close: () => {},
    }),
  };
}
