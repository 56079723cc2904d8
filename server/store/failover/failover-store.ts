import { WeirError } from '../../../core/error.js';
import { tokensIn } from '../../../core/leases/terms.js';
import { isBucket, type Limit } from '../../../core/limits/limit.js';
import { BACKDATE, forEachCharge, type Step, type Store, type Verdict } from '../../../core/limits/step.js';
import type { Rule } from '../../../core/rules/rules.js';
import { Backlog, dateOf } from '../../../core/usage/backlog.js';
import { Levels, raiseTo } from '../../../core/usage/levels.js';
import type { PendingWriteBack, Refund } from '../../../core/usage/write-back.js';
import { WriteBackQueue } from '../../../core/usage/write-back-queue.js';
import type { Clock } from '../../../runtime/clock.js';
import type { Peers } from '../../cluster/peers.js';
import type { ClusterView } from '../../cluster/view.js';
import type { Observer } from '../../support/observer.js';
import { anyRule, backdating, writeBackRequest } from '../internal-rules.js';
import type { Partition } from '../partition.js';
import { NumberedCalls, Unanswered } from './numbered-calls.js';
import { type DecideHere, Standby } from './standby.js';

/** A bucket that refilled less than this part in an outage is put right by its write-back alone. */
const REFILLED_PART = 1 / 16;

/** What the partitions of one node share. */
export interface FailoverParts {
  readonly view: ClusterView;
  readonly peers: Peers;
  readonly observer: Observer;
  readonly here: DecideHere;
  readonly timeoutMs: number;
  /** Of each kind that a partition keeps: levels, and keys with admissions to write back. */
  readonly maxKeys: number;
}

/** What memory admitted in place of a call that got no answer. It is charged only if that call did not run. */
interface Doubt {
  readonly sequence: number;
  readonly backlog: Backlog;
  readonly refunds: Refund[];
  ran: boolean | undefined;
}

/**
 * One partition of Redis, with the owners' memory standing in while it fails. It keeps what is needed to put Redis
 * right afterwards: the levels last heard, and what was admitted meanwhile. `Recovery` says when.
 */
export class FailoverStore implements Store {
  /** Decisions go to Redis. */
  live = false;
  /** Redis has lost data, and this node has yet to restore what it knows. */
  lost = false;
  /** It has levels that Redis may lack with no receipt missing: another node's, or of a counter that has expired early. */
  unconfirmed = false;
  readonly standby: Standby;
  readonly writeBacks: WriteBackQueue;
  /** What Redis last said. */
  readonly levels: Levels;
  private readonly calls: NumberedCalls;
  private readonly doubts: Doubt[] = [];
  /** When a probe last found decisions going to Redis. */
  private answeredAt: number;
  private readonly clock: Clock;

  constructor(
    partition: Partition,
    private readonly parts: FailoverParts,
  ) {
    const { maxKeys, peers, here, timeoutMs, view } = parts;
    this.clock = view.localClock;
    this.answeredAt = this.clock.now();
    this.levels = new Levels(maxKeys);
    this.standby = new Standby(this.levels, maxKeys, peers, here, this.clock);
    const onLoss = (): void => {
      this.lost = true;
      this.live = false;
    };
    this.calls = new NumberedCalls(partition, timeoutMs, onLoss, this.clock);
    this.writeBacks = new WriteBackQueue(maxKeys, {
      now: () => this.clock.now(),
      newId: () => this.clock.uniqueId(),
      deliver: async (writeBack) => {
        // A level that is restored afterwards would hide these admissions.
        if (this.lost) throw new WeirError('unavailable', 'Redis has lost data');
        await this.applyPatiently(writeBackRequest(view.rules, writeBack));
      },
    });
  }

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    if (!this.live) return this.standIn(steps);
    return this.parts.observer
      .timed('store', () => this.calls.send(steps))
      .then(
        (verdicts) => (this.remember(steps, verdicts) ? verdicts : this.withUnreadable(steps, verdicts)),
        (error) => {
          this.live = false;
          if (!(error instanceof Unanswered)) return this.standIn(steps);
          const doubt: Doubt = {
            sequence: error.sequence,
            backlog: new Backlog(this.parts.maxKeys),
            refunds: [],
            ran: undefined,
          };
          this.doubts.push(doubt);
          return this.standIn(steps, doubt);
        },
      );
  }

  /** Charges what someone else admitted. While Redis is down, owners count it and this node keeps it. */
  async takeOver(writeBack: PendingWriteBack): Promise<void> {
    if (this.writeBacks.full) throw new WeirError('overloaded', 'this node holds too much that Redis has yet to hear');
    if (!this.writeBacks.add(writeBack)) return;
    if (this.live) await this.writeBacks.deliver(writeBack.id).catch(() => this.fail());
    else await this.standby.apply(backdating(this.parts.view.rules, writeBack));
  }

  /** As `takeOver`, from a node whose admissions the owners have counted. Resolves once Redis has them. */
  adopt(writeBack: PendingWriteBack): Promise<void> {
    return new Promise((delivered) => {
      this.writeBacks.add(writeBack, delivered);
      if (this.live) this.hurry();
    });
  }

  /** Applies steps in Redis, with a long timeout and no fallback to memory. */
  async touch(steps: readonly Step[]): Promise<void> {
    if (steps.length > 0) await this.calls.send(steps, true);
  }

  fail(): void {
    this.live = false;
  }

  /** Runs the real script, and learns what became of the calls that got no answer. */
  async probe(): Promise<void> {
    const doubts = [...this.doubts];
    const sentAt = this.clock.now();
    const probe = await this.calls.probe();
    if (this.live) this.answeredAt = sentAt;
    if (probe === undefined) return;
    const { clock, firstRun, lastRun, empty } = probe;
    this.lost ||= empty && this.unconfirmed;
    this.parts.view.clock.follow(clock, this.clock.now() - sentAt);
    for (const doubt of doubts) this.resolve(doubt, doubt.sequence >= firstRun && doubt.sequence <= lastRun);
  }

  /** Raises each key in Redis to the level that Redis last gave. */
  async restore(): Promise<void> {
    const { lost, unconfirmed } = this;
    this.lost = this.unconfirmed = false;
    return this.raise(this.levels, () => true).catch((error) => {
      this.lost ||= lost;
      this.unconfirmed ||= unconfirmed;
      throw error;
    });
  }

  /** Raises buckets to the owners' levels. Redis refilled them in the outage, and would give a busy one a new burst. */
  async raiseBuckets(): Promise<void> {
    const outageMs = this.clock.now() - this.answeredAt;
    const refilled = (limit: Limit): boolean => tokensIn(limit, outageMs) >= limit.capacity * REFILLED_PART;
    await this.raise(this.standby.heard, (limit) => isBucket(limit.algorithm) && refilled(limit));
  }

  resume(): void {
    this.live = true;
    this.standby.rest();
    this.hurry();
  }

  /** All that is yet to be charged, for a node that is leaving. */
  unwritten(): PendingWriteBack[] {
    for (const doubt of [...this.doubts]) this.resolve(doubt, false);
    return this.writeBacks.seal();
  }

  revise(rule: Rule, keys: readonly string[] | undefined): void {
    const now = this.clock.now();
    this.standby.heard.revise(rule, now, keys);
    if (this.levels.revise(rule, now, keys) && !this.live) this.unconfirmed = true;
  }

  forget(rule: string, key: string): void {
    for (const kept of [this.levels, this.standby.heard, this.writeBacks]) kept.forget(rule, key);
    for (const { backlog } of this.doubts) backlog.forget(rule, key);
  }

  sweep(count: number): void {
    const now = this.clock.now();
    for (const kept of [this.levels, this.standby.heard, this.writeBacks.backlog]) kept.sweep(now, count);
  }

  private async standIn(steps: readonly Step[], doubt?: Doubt): Promise<Verdict[]> {
    const verdicts = await this.standby.apply(steps);
    if (doubt?.ran) return verdicts;
    const backlog = doubt && doubt.ran === undefined ? doubt.backlog : this.writeBacks.backlog;
    const now = this.clock.now();
    const refunds = doubt && doubt.ran === undefined ? doubt.refunds : [];
    forEachCharge(steps, verdicts, ({ limit, key, operation, chargedAt, ageMs }, tokens, { at }) => {
      const { rule, concurrent, calendar, terms } = limit;
      const time = operation === BACKDATE ? at - ageMs : Math.min(at, chargedAt || at);
      // A quota's correction belongs to its call's period.
      const date = calendar ? dateOf(limit, now - (at - time), time) : now;
      if (tokens > 0) return backlog.add(limit, key, tokens, date);
      const holders =
        operation === BACKDATE ? [this.writeBacks.backlog, ...this.doubts.map((each) => each.backlog)] : [];
      if (concurrent || holders.some((holder) => holder.remove(rule, key, -tokens, date))) return;
      const aged = calendar ? time : undefined;
      refunds.push({ rule, key, tokens: -tokens, chargedAt: operation === BACKDATE ? aged : chargedAt, terms });
    });
    if (refunds !== doubt?.refunds) this.keep(refunds);
    if (this.live) this.hurry();
    return verdicts;
  }

  private keep(refunds: Refund[]): void {
    if (refunds.length > 0 && !this.writeBacks.full)
      this.writeBacks.add({ id: this.clock.uniqueId(), admitted: [], refunds, at: 0 });
  }

  private hurry(): void {
    if (!this.writeBacks.empty) this.writeBacks.hurry(this.writeBacks.backlog.keys());
  }

  private resolve(doubt: Doubt, ran: boolean): void {
    if (doubt.ran !== undefined) return;
    doubt.ran = ran;
    this.doubts.splice(this.doubts.indexOf(doubt), 1);
    if (ran) return;
    this.writeBacks.seal(doubt.backlog);
    this.keep(doubt.refunds);
  }

  /** False if some steps have no verdict. */
  private remember(steps: readonly Step[], verdicts: readonly (Verdict | undefined)[]): verdicts is Verdict[] {
    const now = this.clock.now();
    let whole = true;
    for (let i = 0; i < steps.length; i++) {
      const v = verdicts[i];
      if (v) this.levels.remember(steps[i]!, v, now);
      else whole = false;
    }
    return whole;
  }

  /** Redis cannot be charged for a counter that it holds in an unknown form, so that key stays in memory. */
  private async withUnreadable(steps: readonly Step[], verdicts: readonly (Verdict | undefined)[]): Promise<Verdict[]> {
    const rest = await this.standIn(steps.filter((_, i) => verdicts[i] === undefined));
    return verdicts.map((v) => v ?? rest.shift()!);
  }

  private async applyPatiently(steps: readonly Step[]): Promise<void> {
    this.remember(steps, await this.calls.send(steps, true));
  }

  private async raise(levels: Levels, wanted: (limit: Limit) => boolean): Promise<void> {
    for (const page of levels.pages(() => this.clock.now())) {
      const steps = page.flatMap((level) => {
        const limit = anyRule(this.parts.view.rules, level.rule)?.limitFor(level.key, level.terms);
        return limit && wanted(limit) ? [raiseTo(limit, level)] : [];
      });
      if (steps.length > 0) await this.applyPatiently(steps);
    }
  }
}
