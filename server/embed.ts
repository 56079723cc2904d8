import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { reportSigner, type Upstream } from '../client/connection/upstream.js';
import { Client, type Weir } from '../client/weir.js';
import { WeirError } from '../core/error.js';
import type { RulesDocument } from '../core/rules/rules.js';
import { checkRules } from '../core/rules/schema/document.js';
import { InProcessCoordination } from './cluster/in-process.js';
import { assembleEngine } from './engine/assemble.js';
import type { Engine } from './engine/engine.js';
import { type NodeOptions, settingsOf } from './options.js';
import { Membership } from './rules/membership.js';
import { openRules, type RulesSource } from './rules/source.js';
import { MemoryStore } from './store/memory.js';

export type EmbedOptions = Pick<NodeOptions, 'maxKeys' | 'log'>;

/** A client with a node of its own. Closing it closes the node and its other clients. */
export interface EmbeddedWeir extends Weir {
  /** One more client of the same node, as another process of a fleet would be. */
  connect(): Weir;
  /** Replaces the rules for every client, and keeps usage. Bad rules reject, and those in force stay. */
  changeRules(rules: RulesDocument): Promise<void>;
}

/** A node's engine, with clients that call it directly. */
class EmbeddedNode {
  private readonly clients = new Set<Client>();
  private readonly stopping = new AbortController();
  private readonly memory: MemoryStore;
  private readonly engine: Engine;
  private readonly membership: Membership;

  constructor(
    maxKeys: number,
    private readonly log: Logger,
  ) {
    const coordination = new InProcessCoordination();
    this.memory = new MemoryStore(maxKeys, undefined, log);
    this.engine = assembleEngine({ coordination, memory: this.memory, log }).engine;
    const { view, breakerStates, bans } = this.engine;
    this.membership = new Membership(view, coordination, 'in-process', log);
    view.on('rules', () => {
      for (const client of this.clients) client.setRules(view.rules);
    });
    bans.on('change', (record) => {
      for (const client of this.clients) client.bans.follow([bans.describe(record)], false);
    });
    // Deferred, since the client whose report caused the change may still be in the middle of sending it.
    breakerStates.on('change', (record) =>
      queueMicrotask(() => {
        for (const client of this.clients)
          client.breakers.follow([breakerStates.describe(record, record.state)], false);
      }),
    );
  }

  async start(source: RulesSource): Promise<void> {
    await this.membership.offer(source.rules);
    source.follow(this.membership, this.stopping.signal, this.log);
  }

  async changeRules(rules: RulesDocument): Promise<void> {
    this.checkOpen();
    await this.membership.offer(checkRules(rules));
  }

  join<C extends Client>(make: (upstream: Upstream, leave: () => void) => C): C {
    this.checkOpen();
    const { engine, memory, clients } = this;
    const sign = reportSigner(randomUUID());
    const upstream: Upstream = {
      down: false,
      apply: (steps) => memory.apply(steps),
      report: (report) => engine.report(sign(report)),
    };
    const client: C = make(upstream, () => {
      clients.delete(client);
      engine.view.clients = clients.size;
    });
    client.setRules(engine.view.rules);
    client.breakers.follow(
      engine.breakerStates.records.map((record) => engine.breakerStates.describe(record, record.state)),
      true,
    );
    client.bans.follow(engine.bans.inForce, true);
    engine.view.clients = clients.add(client).size;
    return client;
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await Promise.all([...this.clients].map((client) => client.close()));
    await Promise.all([
      this.membership.stop(),
      this.engine.breakerStates.close(),
      this.engine.bans.close(),
      this.engine.client.close(),
    ]);
    this.memory.close();
  }

  private checkOpen(): void {
    if (this.stopping.signal.aborted) throw new WeirError('closed', 'this node is closed');
  }
}

class FirstClient extends Client implements EmbeddedWeir {
  constructor(
    upstream: Upstream,
    leave: () => void,
    private readonly node: EmbeddedNode,
  ) {
    super(upstream, undefined, () => {
      leave();
      return node.close();
    });
  }

  connect(): Weir {
    return this.node.join((upstream, leave) => new Client(upstream, undefined, leave));
  }

  changeRules(rules: RulesDocument): Promise<void> {
    return this.node.changeRules(rules);
  }
}

/**
 * Runs a node inside this process, on a rules file, which is watched, or on rules in its shape.
 * It opens no socket, counts in memory and does not keep the process alive.
 */
export async function embed(rules: string | RulesDocument, options: EmbedOptions = {}): Promise<EmbeddedWeir> {
  const { maxKeys, log } = settingsOf({ rules, maxKeys: options.maxKeys, log: options.log });
  const source = await openRules(rules);
  const node = new EmbeddedNode(maxKeys, log);
  await node.start(source);
  return node.join((upstream, leave) => new FirstClient(upstream, leave, node));
}
