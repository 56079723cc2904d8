import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RulesDocument } from '../core/rules/rules.js';
import { Credentials } from '../wire/credentials.js';
import { Access } from './access/access.js';
import { Certificates } from './access/certificates.js';
import { Tokens } from './access/tokens.js';
import { LocalAdmin } from './admin/local.js';
import { adminMethods } from './admin/service.js';
import type { Coordination } from './cluster/coordination.js';
import type { EtcdCoordination } from './cluster/etcd.js';
import type { Peers } from './cluster/peers.js';
import type { ClusterView } from './cluster/view.js';
import type { EnvoySource } from './config/envoy/source.js';
import { dashboardRoutes } from './dashboard/routes.js';
import { assembleEngine } from './engine/assemble.js';
import type { Engine } from './engine/engine.js';
import { EnvoyService } from './envoy/service.js';
import { Health } from './health/health.js';
import { History } from './history/history.js';
import { type NodeOptions, type Settings, settingsOf } from './options.js';
import { MaxConnectionAge } from './overload/max-connection-age.js';
import { Shedder } from './overload/shedder.js';
import { Membership, type RulesSource } from './rules/membership.js';
import { openRules } from './rules/source.js';
import { LocalState } from './state/local-state.js';
import { addGauges } from './stats/gauges.js';
import { Metrics } from './stats/metrics.js';
import { Monitor } from './stats/monitor.js';
import type { RedisStore } from './store/redis/redis.js';
import { formatAddress } from './support/address.js';
import { Streams } from './sync/streams.js';
import { grpcPeerTransport } from './transport/grpc/peers.js';
import { GrpcApi } from './transport/grpc/server.js';
import { envoyRoutes } from './transport/http/envoy.js';
import { forwardAuth } from './transport/http/forward-auth.js';
import { jsonRoutes } from './transport/http/json.js';
import { MetricsPort } from './transport/http/metrics-port.js';
import { HttpApi } from './transport/http/server.js';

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
  private readonly stopping = new AbortController();
  private readonly coordination: Coordination;
  private readonly view: ClusterView;
  private readonly state: LocalState;
  private readonly redis: RedisStore | undefined;
  private readonly peers: Peers;
  private readonly health: Health;
  private readonly history: History;
  private readonly engine: Engine;
  private readonly streams: Streams;
  private readonly grpc: GrpcApi;
  private readonly http: HttpApi;
  private readonly metricsPort: MetricsPort | undefined;
  private readonly certificates: Certificates;
  private membership: Membership | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly source: RulesSource | undefined,
    private readonly envoy: EnvoySource | undefined,
    tokens: Tokens | undefined,
    { Etcd, Redis }: Drivers,
  ) {
    const { etcd, redis: url, namespace, storeTimeoutMs, redisTimeoutMs, files, serverName, log } = settings;
    const certificatesOf = (kind: keyof typeof files): Certificates => new Certificates(kind, files[kind], log);
    const [own, forRedis, forEtcd] = [certificatesOf('tls'), certificatesOf('redis'), certificatesOf('etcd')];
    this.certificates = own;
    this.state = new LocalState(settings);
    this.coordination = Etcd ? new Etcd({ urls: etcd, tls: forEtcd.pems, namespace, log }) : this.state.coordination;
    this.redis =
      url && Redis ? new Redis({ url, tls: forRedis.pems, namespace, timeoutMs: redisTimeoutMs, log }) : undefined;
    const { coordination, redis } = this;
    const { memory } = this.state;

    const metrics = new Metrics();
    const monitor = new Monitor(metrics, log);
    const credentials = (): Credentials => {
      const { ca, cert, key } = own.pems;
      return new Credentials({ token: settings.access.tokens.admin[0], tls: cert && { ca, cert, key, serverName } });
    };
    const { engine, peers } = assembleEngine({
      coordination,
      memory,
      redis,
      rules: source?.rules,
      envoy: envoy?.config,
      peerTimeoutMs: storeTimeoutMs,
      peerTransport: grpcPeerTransport(credentials),
      observer: monitor,
      log,
    });
    this.engine = engine;
    this.view = engine.view;
    this.peers = peers;
    const access = new Access(settings.access, tokens);
    tokens?.follow(this.stopping.signal, log);
    const health = new Health(settings, {
      view: engine.view,
      coordination,
      peers,
      redis,
      address: () => this.advertised,
      envoyDigest: () => envoy && (this.membership?.files.envoy.file ?? 'none yet'),
      sources: () => [this.state, engine, this.membership, envoy, access, tokens],
    });
    this.health = health;
    own.on('change', () => peers.reconnect());
    for (const each of [own, forRedis, forEtcd]) each.follow(this.stopping.signal);
    const folder = this.state.historyFolder;
    const history = new History(settings, { engine, peers, health, redis, folder, traffic: monitor.traffic });
    this.history = history;
    monitor.watch(engine, (usage) => history.usage(usage));

    const shedder = new Shedder(storeTimeoutMs / 2);
    const streams = new Streams(engine.view, engine, shedder, log);
    this.streams = streams;
    const leading = (): boolean => this.membership?.leading ?? false;
    addGauges(metrics, { engine, streams, shedder, access, memory, redis, coordination, health, leading });
    if (settings.http || settings.metricsPort) metrics.includeProcess();
    this.metricsPort = settings.metricsPort && new MetricsPort(metrics, settings.metricsPort);

    const local = new LocalAdmin(engine, streams, history, () => ({
      address: this.advertised,
      redis: redis?.up,
      etcd: Etcd && coordination.connected,
      rulesFault: this.membership?.publisher.fault ?? '',
      problems: health.problems,
      redisHeartbeats: health.roster?.heartbeats ?? 0,
    }));
    const admin = adminMethods({ engine, redis, peers, health, history, local, coordination, monitor, log });
    const forEnvoy = new EnvoyService(engine, shedder, settings.envoyModes);
    const flow = { shedder, maxAge: new MaxConnectionAge(settings.connectionAgeMs) };
    this.grpc = new GrpcApi(engine, streams, forEnvoy, flow, access, admin, local, log);
    this.http = new HttpApi(metrics, settings.plainHttp ? new Certificates('tls', {}, log) : own, access, [
      jsonRoutes(engine, shedder, log),
      forwardAuth(engine, log),
      envoyRoutes(forEnvoy, log),
      dashboardRoutes(admin, access, log),
    ]);
  }

  /** Where other nodes reach this one. */
  private get advertised(): string {
    const { advertise } = this.settings;
    return advertise ? formatAddress(advertise) : this.address;
  }

  async start(signal: AbortSignal): Promise<void> {
    const { listen, http, log } = this.settings;
    if (http) this.httpAddress = formatAddress({ ...http, port: await this.http.listen(http) });
    await this.metricsPort?.listen();
    // The first caller should meet the cluster's rules and the real counters.
    await Promise.all([this.redis?.start(), this.coordination.start()]);
    await this.state.start(this.view);
    await Promise.all([this.health.beforeJoining(), this.history.open()]);
    await this.engine.start();
    this.address = formatAddress({ ...listen, port: await this.grpc.listen(formatAddress(listen), this.certificates) });
    this.health.start();
    this.history.start(this.advertised);
    this.membership = new Membership(this.view, this.coordination, this.advertised, log);
    if (this.envoy?.config) this.membership.offerEnvoy(this.envoy.config);
    await (this.source?.start(this.membership, this.stopping.signal, log) ?? this.membership.reconcile());
    const configured = this.envoy?.follow(this.stopping.signal, log, (config) => this.membership!.offerEnvoy(config));
    await Promise.race([configured, signal.aborted || once(signal, 'abort')]);
    this.showReadiness();
    this.view.on('change', () => this.showReadiness());
    log.info({ id: this.view.id, listen: this.address, http: this.httpAddress }, 'serving');
  }

  private showReadiness(): void {
    const { envoy } = this.view;
    const met = { always: true, config: envoy !== undefined, domain: Boolean(envoy?.size) };
    const ready = met[this.settings.envoyReady] && !this.stopping.signal.aborted;
    if (ready !== this.http.ready) this.grpc.serving = this.http.ready = ready;
  }

  status(): NodeStatus {
    const { id, leader, members, document } = this.view;
    return {
      id,
      leader,
      members: [...members.values()].map((member) => ({
        id: member.id,
        address: member.address,
        shards: this.view.shardsOf(member.id),
      })),
      clients: this.streams.size,
      leasedKeys: this.engine.leases.size,
      rules: document,
    };
  }

  close(): Promise<void> {
    this.closing ??= this.stop();
    return this.closing;
  }

  private async stop(): Promise<void> {
    const endAt = performance.now() + this.settings.drainMs;
    this.stopping.abort();
    this.showReadiness();
    this.streams.drain();
    await Promise.all([this.health.close(), this.membership?.stop()]);
    const alone = this.settings.redis === undefined || (this.settings.etcd.length > 0 && this.view.members.size <= 1);
    await this.engine.beforeLeaving();
    await this.coordination.leave();
    while (!alone && this.streams.size > 0 && performance.now() < endAt) await sleep(20);
    this.streams.end();
    await this.grpc.close(Math.max(0, endAt - performance.now()), () => this.engine.client.close());
    await this.http.close();
    this.metricsPort?.close();
    await this.engine.afterLastDecision();
    await Promise.all([this.history.close(), this.coordination.close()]);
    this.peers.close();
    this.redis?.close();
    await this.state.close();
  }
}

async function openEnvoySource(options: NodeOptions, { xds, log }: Settings): Promise<EnvoySource | undefined> {
  const { envoyConfig, envoyMerge: merge = false, envoyCalendarMonth: calendarMonth = false } = options;
  if (xds) return new (await import('./envoy/xds/source.js')).XdsSource(xds, { merge, calendarMonth }, log);
  if (!envoyConfig) return undefined;
  return (await import('./config/envoy/source.js')).openFolderSource(envoyConfig, { merge, calendarMonth });
}

/**
 * Starts a node. Bad options or rules reject, as does a Redis that is unsafe to count in; Redis or etcd being down does not.
 * `signal` ends the wait for a first config over xDS, for a caller that wants to close the node.
 */
export async function startNode(
  options: NodeOptions,
  signal: AbortSignal = new AbortController().signal,
): Promise<WeirNode> {
  const settings = settingsOf(options);
  const source = settings.rules === undefined ? undefined : await openRules(settings.rules);
  const envoy = await openEnvoySource(options, settings);
  const { access } = settings;
  const tokens = access.file ? await Tokens.open(access.file, access.tokens) : undefined;
  const node = new Node(settings, source, envoy, tokens, {
    Etcd: settings.etcd.length > 0 ? (await import('./cluster/etcd.js')).EtcdCoordination : undefined,
    Redis: settings.redis ? (await import('./store/redis/redis.js')).RedisStore : undefined,
  });
  try {
    await node.start(signal);
  } catch (error) {
    await node.close();
    throw error;
  }
  return node;
}
