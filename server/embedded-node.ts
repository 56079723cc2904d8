import type { Logger } from 'pino';
import { type CallerOptions, openClient } from '../client/connect.js';
import { Client } from '../client/weir.js';
import { WeirError } from '../core/error.js';
import type { RulesDocument } from '../core/rules/rules.js';
import type { Clock } from '../runtime/clock.js';
import { IN_PROCESS } from './access/caller.js';
import { InProcessCoordination } from './cluster/in-process.js';
import { checkWhole } from './config/parse.js';
import { assembleEngine } from './engine/assemble.js';
import type { Engine } from './engine/engine.js';
import { Shedder } from './overload/shedder.js';
import { Membership, type RulesSource } from './rules/membership.js';
import { MemoryStore } from './store/memory.js';
import { Streams } from './sync/streams.js';
import { InMemoryTransport } from './transport/in-memory.js';

/** The node is slow only when its callers are, so neither side ever gives up on a call. */
const NO_DEADLINE: number = Number.POSITIVE_INFINITY;

/** A node's engine and streams, with clients that reach them through memory. */
export class EmbeddedNode {
  private clients: Client[] = [];
  private readonly stopping = new AbortController();
  private readonly memory: MemoryStore;
  private readonly engine: Engine;
  private readonly membership: Membership;
  private readonly streams: Streams;
  private readonly transport: InMemoryTransport;

  constructor(
    maxKeys: number,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    const coordination = new InProcessCoordination();
    this.memory = new MemoryStore(maxKeys, undefined, log, clock);
    this.engine = assembleEngine({ coordination, memory: this.memory, clock, log }).engine;
    const { view } = this.engine;
    this.membership = new Membership(view, coordination, IN_PROCESS.address, log);
    this.streams = new Streams(view, this.engine, new Shedder(NO_DEADLINE, clock), log);
    this.transport = new InMemoryTransport(this.streams, clock);
  }

  async start(source: RulesSource): Promise<void> {
    await source.start(this.membership, this.stopping.signal, this.log).catch(async (error) => {
      await this.close();
      throw error;
    });
  }

  async changeRules(rules: RulesDocument): Promise<void> {
    this.checkOpen();
    await this.membership.offer(checkWhole(rules));
    this.transport.flush();
  }

  connect(caller: CallerOptions): Client {
    this.checkOpen();
    const { clock, transport } = this;
    const { client } = openClient([IN_PROCESS.address], { ...caller, deadlineMs: NO_DEADLINE }, { clock, transport });
    // The node's first message, so that the client has the rules before its first call.
    transport.flush();
    this.clients = [...this.clients.filter(({ closed }) => !closed), client];
    return client;
  }

  checkOpen(): void {
    if (this.stopping.signal.aborted) throw new WeirError('closed', 'this node is closed');
  }

  async close(): Promise<void> {
    this.stopping.abort();
    // The first client's own `close` is this method.
    await Promise.all(this.clients.map((client) => Client.prototype.close.call(client)));
    this.transport.flush();
    this.streams.drain();
    await Promise.all([this.membership.stop(), this.engine.beforeLeaving(), this.engine.client.close()]);
    this.memory.close();
  }
}
