import type { Logger } from 'pino';
import { reportSigner, type Upstream } from '../../client/connection/upstream.js';
import type { GateAnswer, GateOptions, GateRequest } from '../../client/gateway/types.js';
import { Client } from '../../client/weir.js';
import type { Limit } from '../../core/limits/limit.js';
import { PEEK, type Step, type Store, step, type Verdict } from '../../core/limits/step.js';
import { type Level, raiseTo } from '../../core/usage/levels.js';
import type { Batch, KeyId, ReportRequest, ReportResponse, Turns } from '../../proto/gen/weir/v1/limiter.js';
import { Batcher } from '../../runtime/batcher.js';
import type { TicketChannel } from '../../wire/tickets.js';
import { authorize, type Caller, IN_PROCESS } from '../access/caller.js';
import type { BanList } from '../bans/ban-list.js';
import { withLockouts } from '../bans/lockouts.js';
import { BreakerCoordinator } from '../breakers/coordinator.js';
import { BreakerGate } from '../breakers/gate.js';
import type { BreakerStates } from '../breakers/states.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { ClusterView } from '../cluster/view.js';
import { Fairness } from '../fairness/fairness.js';
import { LeaseAllocator } from '../leases/allocator.js';
import { beforeDeadline } from '../store/before-deadline.js';
import { Failover } from '../store/failover/failover.js';
import { anyRule, writeBackRequest } from '../store/internal-rules.js';
import { keysThatFit, type MemoryStore } from '../store/memory.js';
import type { SharedStore } from '../store/partition.js';
import type { Observer } from '../support/observer.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { applyBatch } from './batch-input.js';
import { loggingCrossings } from './crossings.js';
import { Reports } from './reports.js';
import { Resets } from './resets.js';
import { readTickets } from './ticket-input.js';

/** With Redis: the most levels that a node keeps, and the most keys with admissions to write back. */
const MAX_FAILOVER_KEYS = 500_000;

/** What a node does, whichever API asks. */
export class Engine implements ProblemSource {
  /** The node's own client: it holds leases for callers that have no SDK. */
  readonly client: Client;
  readonly leases: LeaseAllocator;
  readonly fairness: Fairness;
  readonly breakers: BreakerCoordinator;
  readonly gate: BreakerGate;
  /** Undefined without Redis. */
  readonly failover: Failover | undefined;
  /** Bypasses leases, lockouts, pauses and remembered refusals. */
  readonly store: Store;
  readonly resets: Resets;
  private readonly forCallers: Store;
  private readonly reports: Reports;

  /** Without `redis`, `memory` is the store. With it, `memory` holds this node's keys while Redis is down. */
  constructor(
    readonly view: ClusterView,
    readonly breakerStates: BreakerStates,
    readonly bans: BanList,
    readonly memory: MemoryStore,
    redis: SharedStore | undefined,
    peers: Peers,
    readonly observer: Observer,
    coordination: Coordination,
    log: Logger,
  ) {
    const here = this.decideInMemory.bind(this);
    const maxKeys = Math.min(MAX_FAILOVER_KEYS, keysThatFit() / 2);
    const failover = redis && new Failover(redis, { view, peers, observer, here, maxKeys }, coordination, log);
    this.failover = failover;
    const direct = loggingCrossings(failover?.store ?? memory, log);
    this.store = redis ? new Batcher((steps) => direct.apply(steps), view.localClock) : direct;
    this.forCallers = withLockouts(this.store, bans);
    this.fairness = new Fairness(view, this.forCallers, peers, bans);
    this.leases = new LeaseAllocator(
      this.store,
      view.localClock,
      () => !view.hasFirstRelease,
      bans.shutsOut.bind(bans),
      this.fairness.scheduler,
    );
    this.resets = new Resets({ view, store: this.store, memory, redis, failover, leases: this.leases, bans, peers });
    this.breakers = new BreakerCoordinator(view, breakerStates, this.store, observer);
    this.reports = new Reports(
      view,
      this.store,
      peers,
      this.leases,
      this.breakers,
      bans,
      this.resets,
      this.fairness,
      observer,
      (writeBack) => (failover ? failover.writeBack(writeBack) : memory.apply(writeBackRequest(view.rules, writeBack))),
    );
    this.gate = new BreakerGate(view, breakerStates, (report) => this.reports.handle(report));

    const sign = reportSigner(view.id);
    const upstream: Upstream = {
      down: false,
      apply: this.fairness.storeFor(view.id, withLockouts(direct, bans)).apply,
      tickets: this.openTickets(
        () => view.id,
        (turns) => this.client.follow({ turns }),
      ),
      report: (report) => this.reports.handle(sign(report)),
    };
    const disconnect = (): void => {
      this.leases.close();
      this.fairness.close();
      this.breakers.close();
      failover?.close();
    };
    this.client = new Client(upstream, undefined, disconnect, view.localClock);
    bans.on('change', (record) => this.client.follow(bans.pushOf([record])));
    this.resets.on('reset', (resetKey) => this.client.follow({ resetKey }));
    const wake = ({ rule, key }: KeyId): void => this.fairness.scheduler.wake(rule, key);
    bans.on('change', wake);
    this.resets.on('reset', wake);
    // Not as a push, whose text lacks the rules of an Envoy config.
    this.client.setRules(view.rules);
    view.on('rules', () => this.client.setRules(view.rules));
  }

  get problems(): readonly Problem[] {
    return [this.breakerStates, this.bans, this.failover].flatMap((part) => part?.problems ?? []);
  }

  /** Call once the stores have started, and before the node serves. */
  async start(): Promise<void> {
    await this.failover?.start();
  }

  /** Call before the node leaves the cluster. */
  async beforeLeaving(): Promise<void> {
    await Promise.all([this.breakerStates.close(), this.bans.close(), this.failover?.handOverLevels()]);
  }

  /** Call while etcd or the state file can still be written. */
  async afterLastDecision(): Promise<void> {
    await this.failover?.handOverBacklog();
  }

  /** `notAfter` is as in `SyncRequest`. `client` is the tenant of checks that name none. */
  decide(batch: Batch, notAfter: number, caller: Caller, client: string = caller.address): Promise<Verdict[]> {
    authorize(caller, 'client');
    const fair = this.fairness.storeFor(client, this.forCallers);
    const store = notAfter > 0 ? beforeDeadline(fair, notAfter, this.view.localClock) : fair;
    return this.observer.timed('batch', () =>
      applyBatch(batch, 'client', (rule) => this.view.rules.limits.get(rule), store),
    );
  }

  /** For one client's waiters. A message that is malformed is refused whole. */
  openTickets(client: () => string, onTurns: (turns: Turns) => void): TicketChannel & { close(): void } {
    const session = this.fairness.openSession(client, onTurns);
    return {
      send: async (tickets) => session.take(tickets, readTickets(tickets, this.view.rules)),
      close: () => session.close(),
    };
  }

  /** Applies the policies to a request that a proxy asks about. */
  applyPolicies(request: GateRequest, options: GateOptions, caller: Caller): GateAnswer | Promise<GateAnswer> {
    authorize(caller, 'client');
    return this.client.gate(request, options);
  }

  async report(
    report: ReportRequest,
    caller: Caller = IN_PROCESS,
    client: string = report.client || caller.address,
  ): Promise<ReportResponse> {
    authorize(caller, 'client');
    const response = await this.reports.handle(report, client);
    for (const { rule, key } of report.settlements) this.client.refunded(rule, key);
    return response;
  }

  decideAsOwner(batch: Batch, levels: readonly Level[]): Promise<Verdict[]> {
    // The levels count only once the batch is known to be well formed.
    const apply: Store['apply'] = (steps) => this.decideInMemory(steps, levels);
    return applyBatch(batch, 'peer', (rule) => anyRule(this.view.rules, rule), { apply });
  }

  reportAsOwner(report: ReportRequest): Promise<ReportResponse> {
    return this.reports.asOwner(report);
  }

  /** From the store itself, past any lease or remembered refusal. */
  async levelOf(limit: Limit, key: string): Promise<Verdict> {
    return (await this.store.apply([step(limit, key, PEEK, 0)]))[0]!;
  }

  private async decideInMemory(steps: readonly Step[], levels: readonly Level[]): Promise<Verdict[]> {
    const raises = levels.flatMap((level) => {
      const limit = anyRule(this.view.rules, level.rule)?.limitFor(level.key, level.terms);
      return limit ? [raiseTo(limit, level)] : [];
    });
    return (await this.memory.apply([...raises, ...steps])).slice(raises.length);
  }
}
