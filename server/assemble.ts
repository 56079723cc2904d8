import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { Identity } from '../client/link/identity.js';
import type { RulesDocument } from '../core/rules.js';
import { BanBoard } from './bans/board.js';
import { BreakerBoard } from './breakers/board.js';
import type { Coordination } from './coordination/coordination.js';
import { ClusterView } from './coordination/view.js';
import { Engine } from './engine.js';
import type { EnvoyConfig } from './envoy/config.js';
import { anyRule } from './internal-rules.js';
import { Peers } from './peers.js';
import { type Observer, UNOBSERVED } from './stats/observer.js';
import type { MemoryStore } from './store/memory.js';
import type { SharedStore } from './store/partition.js';

export interface Surroundings {
  readonly coordination: Coordination;
  readonly memory: MemoryStore;
  readonly redis?: SharedStore | undefined;
  /** These two apply until the cluster's own are known. */
  readonly rules?: RulesDocument | undefined;
  readonly envoy?: EnvoyConfig | undefined;
  /** How long to wait for another node, and what to show it. A lone node needs neither. */
  readonly peerTimeoutMs?: number;
  readonly identity?: () => Identity;
  readonly observer?: Observer;
  readonly log: Logger;
}

/** What every node has, whether it listens on ports, is embedded or is simulated. */
export function assembleEngine(surroundings: Surroundings): { engine: Engine; peers: Peers } {
  const { coordination, memory, redis, rules = {}, envoy, observer = UNOBSERVED, log } = surroundings;
  const { peerTimeoutMs = 0, identity = () => new Identity({}) } = surroundings;
  const view = new ClusterView(randomUUID(), rules, coordination, log, envoy);
  const followRules = (): void => memory.setLimits((rule, key) => anyRule(view.rules, rule)?.limitFor(key));
  followRules();
  view.on('rules', followRules);
  const peers = new Peers(view, peerTimeoutMs, log, identity);
  const board = new BreakerBoard(view, coordination, peers, log);
  const bans = new BanBoard(view, coordination, peers, log);
  return { engine: new Engine(view, board, bans, memory, redis, peers, observer, coordination, log), peers };
}
