import { pino } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { InProcessCoordination } from '../../server/cluster/in-process.js';
import { assembleEngine } from '../../server/engine/assemble.js';
import type { Engine } from '../../server/engine/engine.js';
import { Membership } from '../../server/rules/membership.js';
import { MemoryStore } from '../../server/store/memory.js';
import type { Stage } from './stage.js';

/** The engine of a node that is its own cluster, with no ports. */
export async function loneEngine(stage: Stage, rules: RulesDocument): Promise<Engine> {
  const log = pino({ level: 'silent' });
  const coordination = new InProcessCoordination();
  const { engine } = assembleEngine({ coordination, memory: stage.keep(new MemoryStore(100_000)), log });
  const membership = new Membership(engine.view, coordination, 'lone', log);
  for (const part of [engine.breakerStates, engine.bans, engine.client, { close: () => membership.stop() }])
    stage.keep(part);
  await membership.offer(rules);
  return engine;
}
