import { pino } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';
import { pause } from '../../runtime/cancel.js';
import type { ClusterView } from '../../server/cluster/view.js';
import { assembleEngine } from '../../server/engine/assemble.js';
import type { Engine } from '../../server/engine/engine.js';
import { answerForward } from '../../server/engine/forward.js';
import { Shedder } from '../../server/overload/shedder.js';
import { Membership } from '../../server/rules/membership.js';
import { MemoryStore } from '../../server/store/memory.js';
import { Streams } from '../../server/sync/streams.js';
import { grpcPeerTransport } from '../../server/transport/grpc/peers.js';
import { acceptSync } from '../../server/transport/grpc/sync.js';
import { Credentials } from '../../wire/credentials.js';
import { Etcd, EtcdLink } from './etcd.js';
import { world } from './globals.js';
import { type Listener, listeners, type SyncCall } from './network.js';
import { Redis, STORE_TIMEOUT_MS } from './redis.js';
import { Process } from './world.js';

const log = pino({ level: 'silent' });
log.error = (fields: unknown) => world.fail(`a node logged an error: ${JSON.stringify(fields)}`);

/** A process whose clock is up to `offsetMs` off, and runs up to 0.1% fast or slow. */
export function spawn(name: string, offsetMs: number): Process {
  return new Process(name, world.between(-offsetMs, offsetMs), world.between(0.999, 1.001));
}

/** The shipped engine and streams, on a simulated network. */
export class Node implements Listener {
  readonly process = world.current;
  readonly view: ClusterView;
  readonly engine: Engine;
  readonly coordination: EtcdLink;
  membership!: Membership;
  received = 0;
  private readonly streams: Streams;

  constructor({ etcd, redis, rules }: Cluster) {
    this.coordination = new EtcdLink(etcd);
    this.engine = assembleEngine({
      coordination: this.coordination,
      memory: new MemoryStore(10_000),
      redis: redis.connect(),
      rules,
      peerTimeoutMs: STORE_TIMEOUT_MS,
      peerTransport: grpcPeerTransport(() => new Credentials({})),
      log,
    }).engine;
    this.view = this.engine.view;
    this.streams = new Streams(this.view, this.engine, new Shedder(STORE_TIMEOUT_MS / 2), log);
  }

  /** As on SIGTERM. */
  async stop(): Promise<void> {
    this.streams.drain();
    await this.membership.stop();
    await this.engine.beforeLeaving();
    for (let left = 250; left > 0 && this.streams.size > 0; left--) await pause(20, undefined);
    await this.engine.afterLastDecision();
  }

  accept(call: SyncCall): void {
    acceptSync(this.streams, call, { name: 'client', role: 'client', address: call.getPeer() });
  }

  forward(request: ForwardRequest): Promise<ForwardResponse> {
    return answerForward(this.engine, request, { name: 'node', role: 'admin', address: 'simulated' });
  }
}

export class Cluster {
  readonly etcd = new Etcd();
  readonly redis = new Redis();
  readonly nodes: Node[] = [];
  readonly addresses: string[];

  constructor(
    size: number,
    /** The file that a node gets when it starts. */
    public rules: RulesDocument,
    private readonly onNode: (node: Node) => void = () => {},
  ) {
    listeners.clear();
    this.addresses = Array.from({ length: size }, (_, i) => `node${i}:50051`);
    for (let i = 0; i < size; i++) this.start(i);
  }

  start(index: number): void {
    const address = this.addresses[index]!;
    world.at(world.now + world.between(0, 20), spawn(address, 25), async () => {
      const node = new Node(this);
      this.nodes[index] = node;
      this.onNode(node);
      await node.coordination.start();
      await node.engine.start();
      listeners.set(address, node);
      node.membership = new Membership(node.view, node.coordination, address, log);
      node.membership.offer(this.rules);
    });
  }
}
