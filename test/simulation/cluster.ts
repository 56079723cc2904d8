import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { encodeVerdicts } from '../../client/link/columns.js';
import { Identity } from '../../client/link/identity.js';
import type { RulesDocument } from '../../core/rules.js';
import type { Store } from '../../core/step.js';
import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';
import type { Call } from '../../server/api/session.js';
import { Shedder } from '../../server/api/shedder.js';
import { Streams } from '../../server/api/streams.js';
import { BanBoard } from '../../server/bans/board.js';
import { BreakerBoard } from '../../server/breakers/board.js';
import { Membership } from '../../server/coordination/membership.js';
import { ClusterView } from '../../server/coordination/view.js';
import { Engine } from '../../server/engine.js';
import { Peers } from '../../server/peers.js';
import { UNOBSERVED } from '../../server/stats/observer.js';
import { MemoryStore } from '../../server/store/memory.js';
import { Etcd, EtcdLink } from './etcd.js';
import { world } from './globals.js';
import { type Listener, listeners } from './network.js';
import { Redis, STORE_TIMEOUT_MS } from './redis.js';
import { Process } from './world.js';

const log = pino({ level: 'silent' });
log.error = (fields: unknown) => world.fail(`a node logged an error: ${JSON.stringify(fields)}`);

/** A process whose clock is up to `offsetMs` off, and runs up to 0.1% fast or slow. */
export function spawn(name: string, offsetMs: number): Process {
  return new Process(name, world.between(-offsetMs, offsetMs), world.between(0.999, 1.001));
}

/** The parts that `server/node.ts` puts together, less its sockets. */
export class Node implements Listener {
  readonly process = world.current;
  readonly view: ClusterView;
  readonly engine: Engine;
  readonly coordination: EtcdLink;
  received = 0;
  private readonly streams: Streams;

  constructor({ etcd, redis, rules }: Cluster) {
    this.coordination = new EtcdLink(etcd);
    this.view = new ClusterView(randomUUID(), rules, this.coordination, log);
    const peers = new Peers(this.view, STORE_TIMEOUT_MS, log, () => new Identity({}));
    const board = new BreakerBoard(this.view, this.coordination, peers, log);
    const bans = new BanBoard(this.view, this.coordination, peers, log);
    const store = { through: (wrap: (lane: Store) => Store) => wrap(redis.connect()) };
    this.engine = new Engine(this.view, board, bans, new MemoryStore(10_000), store, peers, UNOBSERVED);
    this.streams = new Streams(this.view, this.engine, new Shedder(STORE_TIMEOUT_MS / 2), log);
  }

  accept(call: Call): void {
    this.streams.accept(call);
  }

  async forward({ reports, batch, breakers, levels }: ForwardRequest): Promise<ForwardResponse> {
    const { engine } = this;
    for (const record of breakers) engine.board.hear(record);
    return {
      verdicts: batch && encodeVerdicts(await engine.decideAsOwner(batch, levels)),
      reports: await Promise.all(reports.map((report) => engine.reportAsOwner(report))),
    };
  }
}

export class Cluster {
  readonly etcd = new Etcd();
  readonly redis = new Redis();
  readonly nodes: Node[] = [];
  readonly addresses: string[];

  constructor(
    size: number,
    readonly rules: RulesDocument,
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
      listeners.set(address, node);
      new Membership(node.view, node.coordination, address, log).offer(this.rules);
    });
  }
}
