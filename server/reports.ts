import { createHash } from 'node:crypto';
import { checkAmount, checkCount, checkKey, checkLength, invalid, MAX_BATCH } from '../core/input.js';
import type { Grant } from '../core/leasing/terms.js';
import { Rule, type Rules } from '../core/rules.js';
import { CHARGE, counterId, SETTLE, type Store, step } from '../core/step.js';
import type { ReportRequest, ReportResponse, Settlement } from '../proto/gen/weir/v1/limiter.js';
import type { ClusterView } from './coordination/view.js';
import type { LeaseDesk } from './lease-desk.js';
import type { Metrics } from './metrics.js';
import type { Peer, Peers } from './peers.js';

/** Admits each settlement id once. No user's rule can have this name. */
export const ONCE: Rule = new Rule('#once', { limit: 1, per: '10m' });
const MAX_SENDERS = 10_000;

function check(report: ReportRequest, rules: Rules): void {
  const { client, sequence, settlements, renewals, usage } = report;
  checkLength(settlements.length, 'settlements', MAX_BATCH);
  checkLength(renewals.length, 'renewals', MAX_BATCH);
  checkLength(usage.length, 'usage entries', MAX_BATCH);
  checkKey(client, 'client');
  checkAmount(sequence, 'sequence');
  if (renewals.length > 0 && client === '') throw invalid('renewals need a client name');
  for (const settlement of settlements) {
    checkKey(settlement.key);
    checkKey(settlement.id, 'id');
    rules.limitFor(settlement.rule, settlement.key);
    for (const name of ['charged', 'cost'] as const) checkCount(settlement[name], name);
    checkAmount(settlement.chargedAt, 'chargedAt');
  }
  for (const renewal of renewals) {
    checkKey(renewal.key);
    for (const name of ['demand', 'cost', 'held', 'consumed', 'returned', 'direct'] as const)
      checkAmount(renewal[name], name);
  }
  for (const entry of usage) {
    for (const name of ['allowed', 'refused', 'shadowed', 'degraded'] as const) checkCount(entry[name], name);
  }
}

/** Carries out reports: settles in the store, and takes each renewal to the owner of its key. */
export class Reports {
  /** The last report of each sender whose usage was counted, so that a repeat is not. */
  private readonly counted = new Map<string, number>();

  constructor(
    private readonly view: ClusterView,
    private readonly store: Store,
    private readonly peers: Peers,
    private readonly desk: LeaseDesk,
    private readonly metrics: Metrics,
  ) {}

  async handle(report: ReportRequest): Promise<ReportResponse> {
    check(report, this.view.rules);
    this.countUsage(report);
    const [grants] = await Promise.all([this.route(report), ...report.settlements.map((each) => this.settle(each))]);
    return { grants };
  }

  /** Acts as the owner, whatever the shard map says: the sender's map may be newer. */
  async forwarded(report: ReportRequest): Promise<ReportResponse> {
    check(report, this.view.rules);
    return this.own(report);
  }

  private countUsage({ client, sequence, usage }: ReportRequest): void {
    if (usage.length === 0) return;
    if (client !== '' && sequence > 0) {
      if (sequence <= (this.counted.get(client) ?? 0)) return;
      if (this.counted.size >= MAX_SENDERS) this.counted.clear();
      this.counted.set(client, sequence);
    }
    for (const entry of usage) if (this.view.rules.limits.has(entry.rule)) this.metrics.count(entry);
  }

  private async own({ client, sequence, renewals }: ReportRequest): Promise<ReportResponse> {
    const { limits } = this.view.rules;
    const grants = renewals.map((renewal) =>
      this.desk.renew(client, sequence, renewal, limits.get(renewal.rule)?.limitFor(renewal.key)),
    );
    return { grants: await Promise.all(grants) };
  }

  private async route(report: ReportRequest): Promise<Grant[]> {
    const byOwner = new Map<Peer | undefined, number[]>();
    report.renewals.forEach(({ rule, key }, i) => {
      const owner = this.peers.ownerOf(counterId(rule, key));
      const positions = byOwner.get(owner);
      if (positions) positions.push(i);
      else byOwner.set(owner, [i]);
    });
    const grants = new Array<Grant>(report.renewals.length);
    await Promise.all(
      [...byOwner].map(async ([owner, positions]) => {
        const part = { ...report, settlements: [], usage: [], renewals: positions.map((i) => report.renewals[i]!) };
        const response = await (owner ? owner.report(part).catch(() => this.own(part)) : this.own(part));
        for (const [i, position] of positions.entries()) grants[position] = response.grants[i]!;
      }),
    );
    return grants;
  }

  private async settle({ rule, key, charged, chargedAt, cost, id }: Settlement): Promise<void> {
    const limit = this.view.rules.limitFor(rule, key);
    // What the store never charged, it does not refund.
    if (cost === charged || (cost < charged && chargedAt === 0)) return;
    if (id !== '') {
      const mark = createHash('sha256')
        .update(JSON.stringify([rule, key, id]))
        .digest('base64url');
      const [first] = await this.store.apply([step(ONCE.base, mark, CHARGE, 1)]);
      if (!first!.fits) return;
    }
    await this.store.apply([step(limit, key, SETTLE, cost - charged, chargedAt)]);
  }
}
