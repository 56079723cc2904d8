import type { Logger } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { type Clock, systemClock } from '../../runtime/clock.js';
import { BanList } from '../bans/ban-list.js';
import { BreakerStates } from '../breakers/states.js';
import type { Coordination } from '../cluster/coordination.js';
import { NO_PEERS, type PeerTransport } from '../cluster/peer-transport.js';
import { Peers } from '../cluster/peers.js';
import { ClusterView } from '../cluster/view.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import { anyRule } from '../store/internal-rules.js';
import type { MemoryStore } from '../store/memory.js';
import type { SharedStore } from '../store/partition.js';
import { type Observer, UNOBSERVED } from '../support/observer.js';
import { Engine } from './engine.js';

export interface EngineParts {
  readonly coordination: Coordination;
  readonly memory: MemoryStore;
  readonly redis?: SharedStore | undefined;
  /** These two apply until the cluster's own are known. */
  readonly rules?: RulesDocument | undefined;
  readonly envoy?: EnvoyConfig | undefined;
  /** How long to wait for another node, and how to reach it. A lone node needs neither. */
  readonly peerTimeoutMs?: number;
  readonly peerTransport?: PeerTransport;
  /** All time, timers and random numbers come from it. Give `memory` the same. */
  readonly clock?: Clock;
  readonly observer?: Observer;
  readonly log: Logger;
}

/** What every node has, whether it listens on ports, is embedded or is simulated. */
export function assembleEngine(parts: EngineParts): { engine: Engine; peers: Peers } {
  const { coordination, memory, redis, rules = {}, envoy, observer = UNOBSERVED, log } = parts;
  const { peerTimeoutMs = 0, peerTransport = NO_PEERS, clock = systemClock } = parts;
  const view = new ClusterView(clock.uniqueId(), rules, coordination, log, envoy, clock);
  // While memory stands in for Redis, a period must end when it does there.
  if (redis) memory.follow(view.clock);
  const followRules = (): void => memory.setLimits((rule, key) => anyRule(view.rules, rule)?.limitFor(key));
  followRules();
  view.on('rules', followRules);
  const peers = new Peers(view, peerTimeoutMs, log, peerTransport);
  const breakerStates = new BreakerStates(view, coordination, peers, log);
  const bans = new BanList(view, coordination, peers, log);
  return { engine: new Engine(view, breakerStates, bans, memory, redis, peers, observer, coordination, log), peers };
}
