import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { Credentials } from '../../wire/credentials.js';
import { BanList } from '../bans/ban-list.js';
import { BreakerStates } from '../breakers/states.js';
import type { Coordination } from '../cluster/coordination.js';
import { Peers } from '../cluster/peers.js';
import { ClusterView } from '../cluster/view.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import { anyRule } from '../store/internal-rules.js';
import type { MemoryStore } from '../store/memory.js';
import type { SharedStore } from '../store/partition.js';
import { type Observer, UNOBSERVED } from '../support/observer.js';
import { Engine } from './engine.js';

export interface Surroundings {
  readonly coordination: Coordination;
  readonly memory: MemoryStore;
  readonly redis?: SharedStore | undefined;
  /** These two apply until the cluster's own are known. */
  readonly rules?: RulesDocument | undefined;
  readonly envoy?: EnvoyConfig | undefined;
  /** How long to wait for another node, and what to show it. A lone node needs neither. */
  readonly peerTimeoutMs?: number;
  readonly identity?: () => Credentials;
  readonly observer?: Observer;
  readonly log: Logger;
}

/** What every node has, whether it listens on ports, is embedded or is simulated. */
export function assembleEngine(surroundings: Surroundings): { engine: Engine; peers: Peers } {
  const { coordination, memory, redis, rules = {}, envoy, observer = UNOBSERVED, log } = surroundings;
  const { peerTimeoutMs = 0, identity = () => new Credentials({}) } = surroundings;
  const view = new ClusterView(randomUUID(), rules, coordination, log, envoy);
  const followRules = (): void => memory.setLimits((rule, key) => anyRule(view.rules, rule)?.limitFor(key));
  followRules();
  view.on('rules', followRules);
  const peers = new Peers(view, peerTimeoutMs, log, identity);
  const breakerStates = new BreakerStates(view, coordination, peers, log);
  const bans = new BanList(view, coordination, peers, log);
  return { engine: new Engine(view, breakerStates, bans, memory, redis, peers, observer, coordination, log), peers };
}
