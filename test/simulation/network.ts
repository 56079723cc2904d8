// Stands in for gRPC's transport, so that the shipped Link, Stream, Session and Peer run on it unchanged.
import { EventEmitter } from 'node:events';
import { Client, connectivityState, type ServerDuplexStream } from '@grpc/grpc-js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { type ForwardRequest, type ForwardResponse, PeerServiceClient } from '../../proto/gen/weir/v1/peer.js';
import { CHANNEL_OPTIONS } from '../../wire/channel.js';
import { world } from './globals.js';
import type { Process } from './world.js';

export type SyncCall = ServerDuplexStream<SyncRequest, SyncResponse>;

export interface Listener {
  readonly process: Process;
  /** Messages that it has received, from clients and from other nodes. */
  received: number;
  accept(call: SyncCall): void;
  forward(request: ForwardRequest): Promise<ForwardResponse>;
}

export const listeners = new Map<string, Listener>();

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

/** One end of a `Sync` stream. */
class End extends EventEmitter {
  writable = true;
  writableLength = 0;
  other!: End;
  private readonly pipe: Pipe;

  constructor(
    readonly process: Process,
    to: Process,
    private readonly listener?: Listener,
  ) {
    super();
    this.pipe = new Pipe(process, to);
  }

  write(message: SyncRequest | SyncResponse, written?: () => void): void {
    const { other } = this;
    // Only a report may come twice: nothing ever sends a batch again.
    const repeatable = other.listener !== undefined && message.report !== undefined;
    const deliver = () => {
      if (other.listener) other.listener.received++;
      if (other.writable) other.emit('data', message);
    };
    // A push cannot go missing from a stream that lives on.
    if (!this.pipe.send(deliver, repeatable) && message.id === 0) {
      this.reset(world.between(1, 500));
      this.other.reset(world.between(1, 500));
      this.writable = false;
    }
    if (written) queueMicrotask(written);
  }

  reset(afterMs: number): void {
    world.at(world.now + afterMs, this.process, () => {
      this.writable = false;
      if (this.listener) this.emit('close');
      else this.emit('error', new Error('connection reset'));
    });
  }

  cancel(): void {
    this.writable = false;
    this.other.reset(1);
  }

  getPeer(): string {
    return this.other.process.name;
  }

  pause(): void {}
  resume(): void {}
}

const accepted = new WeakMap<Process, End[]>();

/** Kills a node, whose kernel then resets its connections. */
export function kill(process: Process): void {
  process.alive = false;
  for (const end of accepted.get(process) ?? []) end.other.reset(1);
}

const addressOf = (client: Client) => client.getChannel().getTarget();

CHANNEL_OPTIONS.channelFactoryOverride = (address: string) => ({
  getTarget: () => address,
  getConnectivityState: () =>
    listeners.get(address)?.process.alive ? connectivityState.READY : connectivityState.TRANSIENT_FAILURE,
  close: () => {},
});

Object.assign(Client.prototype, {
  makeBidiStreamRequest(this: Client) {
    const listener = listeners.get(addressOf(this));
    const here = world.current;
    const there = listener?.process ?? world.outside;
    const [near, far] = [new End(here, there), new End(there, here, listener)];
    near.other = listener ? far : near;
    far.other = near;
    if (!listener?.process.alive) near.reset(1);
    else {
      if (!accepted.has(there)) accepted.set(there, []);
      accepted.get(there)!.push(far);
      new Pipe(here, there).send(() => {
        try {
          if (far.writable) listener.accept(far as unknown as SyncCall);
        } catch {
          near.reset(1);
        }
      });
    }
    return near;
  },
});

type Answer = (error: unknown, response?: ForwardResponse) => void;

Object.assign(PeerServiceClient.prototype, {
  makeUnaryRequest(this: Client, ...args: unknown[]) {
    const [request, answer] = [args[3] as ForwardRequest, args[6] as Answer];
    const listener = listeners.get(addressOf(this))!;
    const [here, there] = [world.current, listener.process];
    if (here.cutFromPeers + there.cutFromPeers > 0) return;
    const serve = () => {
      listener.received++;
      listener.forward(request).then(
        (response) => new Pipe(there, here).send(() => answer(null, response)),
        (error) => new Pipe(there, here).send(() => answer(new Error(error.message))),
      );
    };
    new Pipe(here, there).send(serve, request.batch === undefined);
  },
});
