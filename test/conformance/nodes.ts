import { pino } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { checkRules } from '../../core/rules/schema/document.js';
import { InProcessCoordination } from '../../server/cluster/in-process.js';
import { assembleEngine } from '../../server/engine/assemble.js';
import { Shedder } from '../../server/overload/shedder.js';
import { Membership } from '../../server/rules/membership.js';
import { MemoryStore } from '../../server/store/memory.js';
import { Streams } from '../../server/sync/streams.js';
import type { ManualTime } from './time.js';

const log = pino({ level: 'silent' });
/** Far from the client's clock, so that a deadline on the wrong one shows. */
const START_MS = 50_000;

/** Real nodes, by their addresses. They count in one store, and share nothing else. */
export class Nodes {
  private readonly nodes = new Map<string, { streams: Streams; membership: Membership }>();

  constructor(addresses: readonly string[], time: ManualTime) {
    const memory = new MemoryStore(1000, undefined, log, time.clock('store', START_MS));
    for (const address of addresses) {
      const clock = time.clock(address, START_MS);
      const coordination = new InProcessCoordination();
      const { engine } = assembleEngine({ coordination, memory, clock, log });
      this.nodes.set(address, {
        streams: new Streams(engine.view, engine, new Shedder(50, clock), log),
        membership: new Membership(engine.view, coordination, address, log),
      });
    }
  }

  at(address: string): Streams {
    return this.nodes.get(address)!.streams;
  }

  setRules(rules: RulesDocument): void {
    for (const { membership } of this.nodes.values()) membership.offer(checkRules(rules));
  }
}
