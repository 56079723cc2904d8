import { Batcher } from '../client/batcher.js';
import { reportSigner, type Upstream } from '../client/upstream.js';
import { Client } from '../client/weir.js';
import { PROBES } from '../core/breaking/rule.js';
import type { Limit } from '../core/limit.js';
import { STRIKES } from '../core/policy/ban.js';
import { counterId, PEEK, type Store, step, type Verdict } from '../core/step.js';
import type { Batch, ReportRequest, ReportResponse } from '../proto/gen/weir/v1/limiter.js';
import type { Level } from '../proto/gen/weir/v1/peer.js';
import { type BanBoard, wireBan } from './bans/board.js';
import { applyBatch, type LimitFinder } from './batch-input.js';
import type { BreakerBoard } from './breakers/board.js';
import { BreakerDesk } from './breakers/desk.js';
import { BreakerGate } from './breakers/gate.js';
import type { ClusterView } from './coordination/view.js';
import type { Problem, ProblemSource } from './health/problem.js';
import { LeaseDesk } from './lease-desk.js';
import type { Peers } from './peers.js';
import { ONCE, Reports } from './reports.js';
import type { Observer } from './stats/observer.js';
import { Fallback } from './store/fallback.js';
import type { MemoryStore } from './store/memory.js';
import type { RedisStore } from './store/redis.js';
import { Standby } from './store/standby.js';

/** What a node does, whichever API asks. */
export class Engine implements ProblemSource {
  readonly problems: readonly Problem[] = [];
  /** The node's own client: it holds leases for callers that have no SDK. */
  readonly client: Client;
  readonly desk: LeaseDesk;
  readonly breakers: BreakerDesk;
  readonly gate: BreakerGate;
  private readonly store: Store;
  private readonly standby: Standby;
  private readonly fallback: Fallback;
  private readonly reports: Reports;

  /** Without `redis`, `memory` is the store. With it, `memory` holds this node's keys while Redis is down. */
  constructor(
    readonly view: ClusterView,
    readonly board: BreakerBoard,
    readonly bans: BanBoard,
    memory: MemoryStore,
    redis: Pick<RedisStore, 'through'> | undefined,
    peers: Peers,
    readonly observer: Observer,
  ) {
    this.standby = new Standby(memory);
    this.fallback = new Fallback(peers, (steps, levels) => {
      this.raise(levels);
      return this.standby.apply(steps);
    });
    const timed = (lane: Store): Store => ({ apply: (steps) => observer.timed('store', () => lane.apply(steps)) });
    const direct = redis?.through((lane) => this.fallback.behind(timed(lane))) ?? memory;
    this.store = redis ? new Batcher((steps) => direct.apply(steps)) : memory;
    this.desk = new LeaseDesk(this.store);
    this.breakers = new BreakerDesk(view, board, this.store, observer);
    this.reports = new Reports(view, this.store, peers, this.desk, this.breakers, bans, observer);
    this.gate = new BreakerGate(view, board, (report) => this.reports.handle(report));

    const sign = reportSigner(view.id);
    const upstream: Upstream = {
      down: false,
      apply: (steps) => direct.apply(steps),
      report: (report) => this.reports.handle(sign(report)),
    };
    this.client = new Client(upstream, undefined, () => {
      this.desk.close();
      this.breakers.close();
      this.fallback.close();
    });
    bans.on('change', (record) => this.client.bans.follow([wireBan(record)], false));
    this.client.setRules(view.rules);
    view.on('rules', () => this.client.setRules(view.rules));
  }

  /** Call once the stores have started, and before the node serves. */
  async start(): Promise<void> {}

  /** Call before the node leaves the cluster. */
  async save(): Promise<void> {
    await Promise.all([this.board.close(), this.bans.close()]);
  }

  decide(batch: Batch): Promise<Verdict[]> {
    return this.observer.timed('batch', () =>
      applyBatch(batch, 'client', (rule) => this.view.rules.limits.get(rule), this.store),
    );
  }

  async report(report: ReportRequest): Promise<ReportResponse> {
    const response = await this.reports.handle(report);
    for (const { rule, key } of report.settlements) this.client.refunded(rule, key);
    return response;
  }

  decideAsOwner(batch: Batch, levels: readonly Level[]): Promise<Verdict[]> {
    // The levels count only once the batch is known to be well formed.
    const apply: Store['apply'] = (steps) => {
      this.raise(levels);
      return this.standby.apply(steps);
    };
    return applyBatch(batch, 'peer', (rule) => this.anyRule(rule), { apply });
  }

  reportAsOwner(report: ReportRequest): Promise<ReportResponse> {
    return this.reports.asOwner(report);
  }

  /** From the store itself, past any lease or remembered refusal. */
  async levelOf(limit: Limit, key: string): Promise<Verdict> {
    return (await this.store.apply([step(limit, key, PEEK, 0)]))[0]!;
  }

  /** Drops all that this node holds in memory of a key's usage. */
  forget(rule: string, key: string): void {
    this.standby.forget(counterId(rule, key));
    this.fallback.levels.forget(rule, key);
    this.client.refunded(rule, key);
  }

  private raise(levels: readonly Level[]): void {
    for (const level of levels) {
      const limit = this.anyRule(level.rule)?.limitFor(level.key);
      if (limit) this.standby.raise(limit, level);
    }
  }

  /** A user's rule, or one of the node's own. */
  private anyRule(name: string): ReturnType<LimitFinder> {
    const { limits, breakers, bans } = this.view.rules;
    const strikes = name.startsWith(STRIKES) ? bans.get(name.slice(STRIKES.length))?.strikes : undefined;
    if (strikes) return { limitFor: () => strikes };
    if (!name.startsWith(PROBES)) return name === ONCE.base.rule ? ONCE : limits.get(name);
    const probeLimit = breakers.get(name.slice(PROBES.length))?.probeLimit;
    return probeLimit && { limitFor: () => probeLimit };
  }
}
