import { Batcher } from '../client/batcher.js';
import { reportSigner, type Upstream } from '../client/upstream.js';
import { Client } from '../client/weir.js';
import { counterId, type Store, type Verdict } from '../core/step.js';
import type { Batch, ReportRequest, ReportResponse } from '../proto/gen/weir/v1/limiter.js';
import { applyBatch } from './batch-input.js';
import type { ClusterView } from './coordination/view.js';
import { LeaseDesk } from './lease-desk.js';
import type { Metrics } from './metrics.js';
import type { Peer, Peers } from './peers.js';
import { ONCE, Reports } from './reports.js';
import { FallbackStore } from './store/fallback.js';
import type { MemoryStore } from './store/memory.js';
import { SplitStore } from './store/split.js';

/** What a node does, whichever API asks. */
export class Engine {
  /** The node's own client: it holds leases for callers that have no SDK. */
  readonly client: Client;
  readonly desk: LeaseDesk;
  private readonly store: Store;
  private readonly reports: Reports;

  /** Without `redis`, `memory` is the store. With it, `memory` holds this node's keys while Redis is down. */
  constructor(
    private readonly view: ClusterView,
    private readonly memory: MemoryStore,
    redis: Store | undefined,
    peers: Peers,
    metrics: Metrics,
  ) {
    const owners = new SplitStore<Peer | undefined>(
      (s) => peers.ownerOf(counterId(s.limit.rule, s.key)),
      (owner, steps) => (owner ? owner.apply(steps).catch(() => memory.apply(steps)) : memory.apply(steps)),
    );
    const direct = redis ? new FallbackStore(redis, owners) : memory;
    this.store = redis ? new Batcher((steps) => direct.apply(steps)) : memory;
    this.desk = new LeaseDesk(this.store);
    this.reports = new Reports(view, this.store, peers, this.desk, metrics);

    const sign = reportSigner(view.id);
    const upstream: Upstream = {
      down: false,
      apply: (steps) => direct.apply(steps),
      report: (report) => this.reports.handle(sign(report)),
    };
    this.client = new Client(upstream, undefined, () => this.desk.close());
    this.client.setRules(view.rules);
    view.on('rules', () => this.client.setRules(view.rules));
  }

  decide(batch: Batch): Promise<Verdict[]> {
    return applyBatch(batch, 'client', (rule) => this.view.rules.limits.get(rule), this.store);
  }

  async report(report: ReportRequest): Promise<ReportResponse> {
    const response = await this.reports.handle(report);
    for (const { rule, key } of report.settlements) this.client.refunded(rule, key);
    return response;
  }

  decideAsOwner(batch: Batch): Promise<Verdict[]> {
    const { limits } = this.view.rules;
    return applyBatch(batch, 'peer', (rule) => (rule === ONCE.base.rule ? ONCE : limits.get(rule)), this.memory);
  }

  reportAsOwner(report: ReportRequest): Promise<ReportResponse> {
    return this.reports.forwarded(report);
  }
}
