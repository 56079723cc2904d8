import { counterId, type Store } from '../../core/limits/step.js';
import { ReportRequest, type ReportResponse, type WriteBack } from '../../proto/gen/weir/v1/limiter.js';
import type { BanList } from '../bans/ban-list.js';
import { countStrikes } from '../bans/strikes.js';
import type { BreakerCoordinator } from '../breakers/coordinator.js';
import { LateAnswer, type Peer, type Peers } from '../cluster/peers.js';
import type { ClusterView } from '../cluster/view.js';
import type { Fairness } from '../fairness/fairness.js';
import type { LeaseAllocator } from '../leases/allocator.js';
import type { Observer } from '../support/observer.js';
import { checkReport } from './report-input.js';
import type { Resets } from './resets.js';
import { settle } from './settle.js';

const MAX_SENDERS = 10_000;

/** Carries out reports: settles in the store, and takes the rest to the owner of each key or breaker. */
export class Reports {
  /** The last report of each sender whose usage or strikes were counted, so that a repeat is not. */
  private readonly counted = new Map<string, number>();

  constructor(
    private readonly view: ClusterView,
    private readonly store: Store,
    private readonly peers: Peers,
    private readonly leases: LeaseAllocator,
    private readonly breakers: BreakerCoordinator,
    private readonly bans: BanList,
    private readonly resets: Resets,
    private readonly fairness: Fairness,
    private readonly observer: Observer,
    private readonly writeBack: (writeBack: WriteBack) => Promise<unknown>,
  ) {}

  /** `tenant` is that of settlements which name none. */
  async handle(report: ReportRequest, tenant: string = report.client): Promise<ReportResponse> {
    checkReport(report, this.view.rules);
    // First, so that it reaches the store before the checks that its client sends next.
    const writing = report.writeBack && this.writeBack(report.writeBack);
    const pausing = report.pauses.map(({ rule, key, ms }) => this.bans.pauses.pause(rule, key, ms!));
    const counting = this.countUsageAndStrikes(report);
    const settling = Promise.all(report.settlements.map((each) => settle(each, this.view, this.store)));
    const [response, settled] = await Promise.all([this.route(report), settling, counting, writing]);
    for (const [i, each] of settled.entries())
      if (!each.unsettled) this.fairness.settled(report.settlements[i]!, each.chargedAt, tenant);
    // Last, so that they also clear what this report has charged.
    const reset =
      report.resets.length === 0 ? [] : await Promise.all(report.resets.map((id) => this.resets.request(id)));
    return {
      ...response,
      reset,
      paused: pausing.length === 0 ? [] : await Promise.all(pausing),
      chargedAt: settled.map((each) => each.chargedAt),
      unsettled: settled.map((each) => each.unsettled),
    };
  }

  /** Acts as the owner, whatever the shard map says: a sender's map may be newer. The caller has checked the report. */
  async asOwner(
    { client, sequence, renewals, outcomes, probes }: ReportRequest,
    observed: boolean = true,
  ): Promise<ReportResponse> {
    const grants = this.leases.renew(client, sequence, renewals, this.view.rules.limits);
    if (outcomes.length > 0) await this.breakers.record(client, sequence, outcomes, observed);
    const probing = probes.map((id) => this.breakers.probe(client, id));
    return {
      grants: await grants,
      probes: await Promise.all(probing),
      chargedAt: [],
      unsettled: [],
      reset: [],
      paused: [],
    };
  }

  private async countUsageAndStrikes({ client, sequence, usage, strikes }: ReportRequest): Promise<void> {
    if (usage.length === 0 && strikes.length === 0) return;
    if (client !== '' && sequence > 0) {
      if (sequence <= (this.counted.get(client) ?? 0)) return;
      if (this.counted.size >= MAX_SENDERS) this.counted.clear();
      this.counted.set(client, sequence);
    }
    for (const entry of usage) if (this.view.rules.counts(entry.rule)) this.observer.usage(entry);
    await countStrikes(strikes, this.view.rules, this.store, this.bans);
  }

  /**
   * Serves a report here, since its owner did not answer. The owner may have had it after all, so returned tokens are not
   * refunded here. An owner that is only late counts the outcomes in its metrics, so this node does not.
   */
  private standIn(report: ReportRequest, fault: unknown): Promise<ReportResponse> {
    const renewals = report.renewals.map((renewal) => ({ ...renewal, returned: 0, returnedLots: [] }));
    return this.asOwner({ ...report, renewals }, !(fault instanceof LateAnswer));
  }

  /** Splits a report by owner, and puts the answers back in the report's order. */
  private async route({ client, sequence, renewals, outcomes, probes }: ReportRequest): Promise<ReportResponse> {
    const parts = new Map<Peer | undefined, ReportRequest>();
    const partFor = (name: string, key: string): ReportRequest => {
      const owner = this.peers.ownerOf(counterId(name, key));
      if (!parts.has(owner)) parts.set(owner, ReportRequest.fromPartial({ client, sequence }));
      return parts.get(owner)!;
    };
    for (const entry of outcomes) partFor(entry.breaker!.name, entry.breaker!.key).outcomes.push(entry);
    const grantsAt = renewals.map((renewal) => {
      const part = partFor(renewal.rule, renewal.key);
      return { part, index: part.renewals.push(renewal) - 1 };
    });
    const probesAt = probes.map((id) => {
      const part = partFor(id.name, id.key);
      return { part, index: part.probes.push(id) - 1 };
    });
    const answers = new Map<ReportRequest, ReportResponse>();
    await Promise.all(
      [...parts].map(async ([owner, part]) => {
        const answer = owner?.report(part).catch((fault) => this.standIn(part, fault)) ?? this.asOwner(part);
        answers.set(part, await answer);
      }),
    );
    return {
      grants: grantsAt.map(({ part, index }) => answers.get(part)!.grants[index]!),
      probes: probesAt.map(({ part, index }) => answers.get(part)!.probes[index]!),
      chargedAt: [],
      unsettled: [],
      reset: [],
      paused: [],
    };
  }
}
