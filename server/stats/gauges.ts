import type { Access } from '../access/access.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Engine } from '../engine/engine.js';
import type { Health } from '../health/health.js';
import type { Shedder } from '../overload/shedder.js';
import type { MemoryStore } from '../store/memory.js';
import type { RedisStore } from '../store/redis/redis.js';
import type { Streams } from '../sync/streams.js';
import type { Metrics } from './metrics.js';

interface Parts {
  readonly engine: Engine;
  readonly streams: Streams;
  readonly shedder: Shedder;
  readonly access: Access;
  readonly memory: MemoryStore;
  readonly redis: RedisStore | undefined;
  readonly coordination: Coordination;
  readonly health: Health;
  readonly leading: () => boolean;
}

/** The metrics that are read from a node's parts at each scrape. */
export function addGauges(metrics: Metrics, parts: Parts): void {
  const { engine, streams, shedder, access, memory, redis, coordination, health, leading } = parts;
  const { view, leases, bans } = engine;
  metrics.total('weir_shed_requests_total', 'Requests refused for overload.', () => shedder.refused);
  metrics.total('weir_refused_tokens_total', 'Calls refused for a wrong or missing token.', () => access.refused);
  metrics.gauge('weir_clients', 'SDK clients connected to this node.', () => streams.size);
  metrics.gauge('weir_leased_keys', 'Keys whose leases this node plans.', () => leases.size);
  metrics.gauge('weir_memory_keys', "Counters in this node's memory.", () => memory.table.size);
  metrics.total(
    'weir_memory_evictions_total',
    'Counters dropped while they still had usage.',
    () => memory.table.evictions,
  );
  metrics.gauge('weir_bans', 'Bans in force in the whole fleet.', () => bans.inForce.length);
  metrics.gauge('weir_leader', '1 on the leader.', leading);
  metrics.gauge('weir_shards', 'Shards that this node owns.', () => view.shardsOf(view.id));
  metrics.gauge('weir_store_up', '0 while Redis is failing.', () => redis?.up ?? true);
  metrics.total(
    'weir_store_evictions_total',
    'Keys of any application that Redis has evicted since this node started.',
    () => health.redisSettings?.evictions ?? 0,
  );
  metrics.problems(() => [...health.ofCluster(), ...health.problems]);
  metrics.gauge('weir_coordination_up', '0 while etcd is failing.', () => coordination.connected);
}
