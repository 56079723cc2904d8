import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Identity } from '../client/link/identity.js';
import type { RulesDocument } from '../core/rules.js';
import { Access } from './access/access.js';
import { Certificates } from './access/certificates.js';
import { formatAddress } from './address.js';
import { LocalAdmin } from './admin/local.js';
import { adminMethods } from './admin/service.js';
import { Ageing } from './api/ageing.js';
import { forwardAuth } from './api/forward-auth.js';
import { GrpcApi } from './api/grpc.js';
import { HttpApi } from './api/http.js';
import { jsonRoutes } from './api/json.js';
import { Shedder } from './api/shedder.js';
import { Streams } from './api/streams.js';
import { BanBoard } from './bans/board.js';
import { BreakerBoard } from './breakers/board.js';
import type { Coordination } from './coordination/coordination.js';
import type { EtcdCoordination } from './coordination/etcd.js';
import { InProcessCoordination } from './coordination/in-process.js';
import { Membership } from './coordination/membership.js';
import { StateFileCoordination } from './coordination/state-file.js';
import { ClusterView } from './coordination/view.js';
import { dashboardRoutes } from './dashboard/routes.js';
import { Engine } from './engine.js';
import { envoyRoutes } from './envoy/http.js';
import { EnvoyService } from './envoy/service.js';
import type { EnvoySource } from './envoy/source.js';
import { Metrics } from './metrics.js';
import { type NodeOptions, type Settings, settingsOf } from './options.js';
import { Peers } from './peers.js';
import { openRules, type RulesSource } from './rules/source.js';
import { Monitor } from './stats/monitor.js';
import { MemoryStore } from './store/memory.js';
import type { RedisStore } from './store/redis.js';

export interface NodeStatus {
  readonly id: string;
  readonly leader: string | undefined;
  readonly members: readonly { readonly id: string; readonly address: string; readonly shards: number }[];
  /** SDK clients connected to this node. */
  readonly clients: number;
  /** Keys whose leases this node plans. */
  readonly leasedKeys: number;
  readonly rules: RulesDocument;
}

export interface WeirNode {
  /** The gRPC address, to give to `connect`. */
  readonly address: string;
  readonly httpAddress: string | undefined;
  status(): NodeStatus;
  /** Fails readiness, moves clients to other nodes, lets calls finish and leaves the cluster. */
  close(): Promise<void>;
}

/** Each is loaded only by a node that uses it. */
interface Drivers {
  readonly Etcd: typeof EtcdCoordination | undefined;
  readonly Redis: typeof RedisStore | undefined;
}

/** Puts a node's parts together, and starts and stops them in order. */
class Node implements WeirNode {
  address = '';
  httpAddress: string | undefined;
  private readonly metrics = new Metrics();
  private readonly stopping = new AbortController();
  private readonly coordination: Coordination;
  private readonly view: ClusterView;
  private readonly memory: MemoryStore;
  private readonly redis: RedisStore | undefined;
  private readonly peers: Peers;
  private readonly engine: Engine;
  private readonly streams: Streams;
  private readonly grpc: GrpcApi;
  private readonly http: HttpApi;
  private readonly certificates: Certificates;
  private membership: Membership | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly rules: RulesDocument | undefined,
    private readonly envoy: EnvoySource | undefined,
    { Etcd, Redis }: Drivers,
  ) {
    const { etcd, redis, namespace, storeTimeoutMs, access, files, serverName, log } = settings;
    const certificatesOf = (kind: keyof typeof files): Certificates => new Certificates(kind, files[kind], log);
    const [own, forRedis, forEtcd] = [certificatesOf('tls'), certificatesOf('redis'), certificatesOf('etcd')];
    this.certificates = own;
    if (Etcd) this.coordination = new Etcd({ urls: etcd, tls: forEtcd.pems, namespace, log });
    else
      this.coordination = settings.state ? new StateFileCoordination(settings.state, log) : new InProcessCoordination();
    this.redis =
      redis && Redis
        ? new Redis({ url: redis, tls: forRedis.pems, namespace, timeoutMs: storeTimeoutMs, log })
        : undefined;
    this.memory = new MemoryStore(settings.maxKeys, undefined, log);
    this.view = new ClusterView(randomUUID(), rules ?? {}, this.coordination, log, envoy?.config);
    this.peers = new Peers(this.view, storeTimeoutMs, log, () => {
      const { ca, cert, key } = own.pems;
      return new Identity({ token: access.tokens.admin[0], tls: cert && { ca, cert, key, serverName } });
    });
    own.on('change', () => this.peers.reconnect());
    const board = new BreakerBoard(this.view, this.coordination, this.peers, log);
    board.on('change', ({ name, key, state }, ours) => {
      if (ours) log.info({ breaker: name, key, state: state.name }, 'breaker changed');
    });
    const bans = new BanBoard(this.view, this.coordination, this.peers, log);
    bans.on('change', ({ rule, key, lifted }, ours) => {
      if (ours) log.info({ rule, key }, lifted ? 'ban lifted' : 'key banned');
    });
    const monitor = new Monitor(this.metrics, log);
    this.engine = new Engine(this.view, board, bans, this.memory, this.redis, this.peers, monitor);
    monitor.watch(this.engine);
    const flow = { shedder: new Shedder(storeTimeoutMs / 2), ageing: new Ageing(settings.connectionAgeMs) };
    this.metrics.total('weir_shed_requests_total', 'Requests refused for overload.', () => flow.shedder.refused);
    this.streams = new Streams(this.view, this.engine, flow.shedder, log);
    const forEnvoy = new EnvoyService(this.engine, flow.shedder, settings.envoyModes);
    const { engine, peers, coordination } = this;
    const local = new LocalAdmin(engine, this.streams, () => ({
      address: settings.advertise ? formatAddress(settings.advertise) : this.address,
      redis: this.redis?.up,
      etcd: Etcd && coordination.connected,
      rulesFault: this.membership?.publisher.fault ?? '',
    }));
    const admin = adminMethods({ engine, peers, local, coordination, redis: this.redis, monitor, log });
    this.grpc = new GrpcApi(this.engine, this.streams, forEnvoy, flow, new Access(access), admin, local, log);
    this.http = new HttpApi(this.metrics, own, new Access(access), [
      jsonRoutes(this.engine, flow.shedder, log),
      forwardAuth(this.engine.client, log),
      envoyRoutes(forEnvoy, log),
      dashboardRoutes(admin, new Access(access), log),
    ]);
    for (const each of [own, forRedis, forEtcd]) each.follow(this.stopping.signal);
    this.expose();
  }

  async start(): Promise<void> {
    const { listen, http, advertise, log } = this.settings;
    if (http) this.httpAddress = formatAddress({ ...http, port: await this.http.listen(http) });
    // The first caller should meet the cluster's rules and the real counters.
    await Promise.all([this.redis?.start(), this.coordination.start()]);
    this.address = formatAddress({ ...listen, port: await this.grpc.listen(formatAddress(listen), this.certificates) });
    const address = advertise ? formatAddress(advertise) : this.address;
    this.membership = new Membership(this.view, this.coordination, address, log);
    if (this.envoy) this.membership.offerEnvoy(this.envoy.config);
    await (this.rules ? this.membership.offer(this.rules) : this.membership.reconcile());
    this.envoy?.follow(this.stopping.signal, log, (config) => this.membership!.offerEnvoy(config));
    this.grpc.serving = this.http.ready = true;
    log.info({ id: this.view.id, listen: this.address, http: this.httpAddress }, 'serving');
  }

  follow(source: RulesSource): void {
    source.follow(this.membership!, this.stopping.signal, this.settings.log);
  }

  status(): NodeStatus {
    const { id, leader, members, rules } = this.view;
    return {
      id,
      leader,
      members: [...members.values()].map((member) => ({
        id: member.id,
        address: member.address,
        shards: this.view.shardsOf(member.id),
      })),
      clients: this.streams.size,
      leasedKeys: this.engine.desk.size,
      rules: rules.document,
    };
  }

  close(): Promise<void> {
    this.closing ??= this.stop();
    return this.closing;
  }

  private async stop(): Promise<void> {
    const endAt = performance.now() + this.settings.drainMs;
    this.stopping.abort();
    this.grpc.serving = this.http.ready = false;
    this.streams.drain();
    await this.membership?.stop();
    const alone = this.settings.redis === undefined || (this.settings.etcd.length > 0 && this.view.members.size <= 1);
    await Promise.all([this.engine.board.close(), this.engine.bans.close()]);
    await this.coordination.close();
    while (!alone && this.streams.size > 0 && performance.now() < endAt) await sleep(20);
    this.streams.end();
    await this.grpc.close(Math.max(0, endAt - performance.now()), () => this.engine.client.close());
    this.http.close();
    this.peers.close();
    this.redis?.close();
    this.memory.close();
  }

  private expose(): void {
    const { metrics, view } = this;
    if (this.settings.http) metrics.includeProcess();
    metrics.gauge('weir_clients', 'SDK clients connected to this node.', () => this.streams.size);
    metrics.gauge('weir_leased_keys', 'Keys whose leases this node plans.', () => this.engine.desk.size);
    metrics.gauge('weir_memory_keys', "Counters in this node's memory.", () => this.memory.table.size);
    metrics.total(
      'weir_memory_evictions_total',
      'Counters dropped while they still had usage.',
      () => this.memory.table.evictions,
    );
    metrics.gauge('weir_bans', 'Bans in force in the whole fleet.', () => this.engine.bans.inForce.length);
    metrics.gauge('weir_leader', '1 on the leader.', () => this.membership?.leading ?? false);
    metrics.gauge(
      'weir_shards',
      'Shards that this node owns.',
      () => view.owners.filter((id) => id === view.id).length,
    );
    metrics.gauge('weir_store_up', '0 while Redis is failing.', () => this.redis?.up ?? true);
    metrics.gauge('weir_coordination_up', '0 while etcd is failing.', () => this.coordination.connected);
  }
}

/** Starts a node. Bad options or rules reject; Redis or etcd being down does not. */
export async function startNode(options: NodeOptions): Promise<WeirNode> {
  const settings = settingsOf(options);
  const source = settings.rules === undefined ? undefined : await openRules(settings.rules);
  const { envoyConfig, envoyMerge = false } = options;
  const envoy = envoyConfig
    ? await (await import('./envoy/source.js')).openEnvoySource(envoyConfig, envoyMerge)
    : undefined;
  const node = new Node(settings, source?.rules, envoy, {
    Etcd: settings.etcd.length > 0 ? (await import('./coordination/etcd.js')).EtcdCoordination : undefined,
    Redis: settings.redis ? (await import('./store/redis.js')).RedisStore : undefined,
  });
  try {
    await node.start();
  } catch (error) {
    await node.close();
    throw error;
  }
  if (source) node.follow(source);
  return node;
}
