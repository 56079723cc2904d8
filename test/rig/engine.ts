import { pino } from 'pino';
import type { RulesDocument } from '../../core/rules.js';
import { assembleEngine } from '../../server/assemble.js';
import { InProcessCoordination } from '../../server/coordination/in-process.js';
import { Membership } from '../../server/coordination/membership.js';
import type { Engine } from '../../server/engine.js';
import { MemoryStore } from '../../server/store/memory.js';
import type { Stage } from './stage.js';

/** The engine of a node that is its own cluster, with no ports. */
export async function loneEngine(stage: Stage, rules: RulesDocument): Promise<Engine> {
  const log = pino({ level: 'silent' });
  const coordination = new InProcessCoordination();
  const { engine } = assembleEngine({ coordination, memory: stage.keep(new MemoryStore(100_000)), log });
  const membership = new Membership(engine.view, coordination, 'lone', log);
  for (const part of [engine.board, engine.bans, engine.client, { close: () => membership.stop() }]) stage.keep(part);
  await membership.offer(rules);
  return engine;
}
