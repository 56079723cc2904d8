import { pino } from 'pino';
import type { Weir } from '../../client/api.js';
import { openClient } from '../../client/connect.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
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
import type { SyncEnd, SyncListener } from '../../wire/transport.js';
import { clockOf } from './clock.js';
import { Etcd, EtcdLink } from './etcd.js';
import { peerTransportOf, type Server, servers, transportOf } from './network.js';
import { Redis, STORE_TIMEOUT_MS } from './redis.js';
import { Process, world } from './world.js';

const log = pino({ level: 'silent' });
log.error = (fields: unknown) => world.fail(`a node logged an error: ${JSON.stringify(fields)}`);

/** A process whose clock is up to `offsetMs` off, and runs up to 0.1% fast or slow. */
export function spawn(name: string, offsetMs: number): Process {
  return new Process(name, world.between(-offsetMs, offsetMs), world.between(0.999, 1.001));
}

/** The shipped client, in the current process. */
export async function connect(addresses: readonly string[]): Promise<Weir> {
  const { current } = world;
  const { client, ready } = openClient(addresses, {}, { clock: clockOf(current), transport: transportOf(current) });
  await ready;
  return client;
}

/** The shipped engine and streams, on a simulated network. */
export class Node implements Server {
  readonly process = world.current;
  readonly view: ClusterView;
  readonly engine: Engine;
  readonly coordination: EtcdLink;
  membership!: Membership;
  received = 0;
  private readonly clock = clockOf(this.process);
  private readonly streams: Streams;

  constructor({ etcd, redis, rules }: Cluster) {
    this.coordination = new EtcdLink(etcd);
    this.engine = assembleEngine({
      coordination: this.coordination,
      memory: new MemoryStore(10_000, undefined, undefined, this.clock),
      redis: redis.connect(),
      rules,
      peerTimeoutMs: STORE_TIMEOUT_MS,
      peerTransport: peerTransportOf(this.process),
      clock: this.clock,
      log,
    }).engine;
    this.view = this.engine.view;
    this.streams = new Streams(this.view, this.engine, new Shedder(STORE_TIMEOUT_MS / 2, this.clock), log);
  }

  /** As on SIGTERM. */
  async stop(): Promise<void> {
    this.streams.drain();
    await this.membership.stop();
    await this.engine.beforeLeaving();
    for (let left = 250; left > 0 && this.streams.size > 0; left--) await pause(20, undefined, this.clock);
    this.streams.end();
    for (let left = 25; left > 0 && this.streams.size > 0; left--) await pause(20, undefined, this.clock);
    await this.engine.afterLastDecision();
  }

  accept(end: SyncEnd<SyncResponse>, from: Process): SyncListener<SyncRequest> {
    return this.streams.accept(end, { name: from.name, role: 'client', address: from.name });
  }

  forward(request: ForwardRequest, from: Process): Promise<ForwardResponse> {
    return answerForward(this.engine, request, { name: from.name, role: 'admin', address: from.name });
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
    servers.clear();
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
      servers.set(address, node);
      node.membership = new Membership(node.view, node.coordination, address, log);
      node.membership.offer(this.rules);
    });
  }
}
