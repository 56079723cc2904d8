import { tokensIn } from '../leases/terms.js';
import type { Limit } from '../limits/limit.js';
import { Group } from './group.js';
import { Share } from './share.js';
import type { Expected } from './survey.js';

/** In one priority of one key. Further tenants have one share between them, and cannot wait. */
export const MAX_TENANTS = 10_000;
/** No call can name it. */
const OTHER_TENANTS = '';
/** The name under which all priorities with a share of 0% are counted together. No rule can use it. */
const LEFTOVERS = '0%';
/** A round counts as this many calls towards the next survey. */
const CALLS_A_REVIEW = 16;
const LONGEST_SAMPLE_MS = 10_000;

/** A call in a line. */
export interface Place {
  readonly tenant: Tenant;
  readonly cost: number;
  /** The free tokens that the store wants for it. In a leaky bucket that is more than its cost. */
  readonly need: number;
  /** Its tenant's `left` as it would be if this call were the first to wait. */
  position: number;
  /** Its neighbours in its tenant's queue. */
  before: this | undefined;
  after: this | undefined;
}

export class Priority extends Share {
  constructor(
    name: string,
    weight: number,
    readonly tenants: Group<Tenant>,
  ) {
    super(name, weight);
  }
}

/** Its waiters go in the order that they came. */
export class Tenant extends Share {
  first: Place | undefined;
  last: Place | undefined;
  /** The tokens of all calls that have left its queue. */
  left = 0;

  constructor(
    name: string,
    readonly priority: Priority,
  ) {
    super(name, 1);
  }
}

/** One key's order of service: which waiter is next, and how much any call must leave for others. It charges nothing. */
export class Line<P extends Place = Place> {
  readonly priorities: Group<Priority>;
  /** The calls that wait, and their tokens. */
  waiters = 0;
  queued = 0;

  constructor(public limit: Limit) {
    this.priorities = new Group(
      () => this.limit,
      () => tokensIn(this.limit, 1),
      true,
    );
  }

  /** Whether calls of more than one tenant have come lately. */
  get isShared(): boolean {
    const { members } = this.priorities;
    return members.size > 1 || members.values().next().value?.tenants.members.size !== 1;
  }

  get expectsCalls(): boolean {
    return this.priorities.expectsCalls || [...this.priorities.members.values()].some((p) => p.tenants.expectsCalls);
  }

  /** A priority that the rule lacks counts as the default, since the rule may just have changed. */
  tenantOf(name: string, priorityName: string | undefined, now: number): Tenant {
    const [id, weight] = this.shareOf(priorityName);
    const priority: Priority =
      this.priorities.members.get(id) ??
      this.priorities.add(
        new Priority(
          id,
          weight,
          new Group(
            () => this.limit,
            () => this.priorities.rateOf(priority),
          ),
        ),
      );
    if (priority.weight !== weight) this.priorities.reweigh(priority, weight);
    const { tenants } = priority;
    if (tenants.members.size >= MAX_TENANTS && !tenants.members.has(name)) tenants.makeRoom(now);
    const own = tenants.members.size < MAX_TENANTS || tenants.members.has(name) ? name : OTHER_TENANTS;
    const tenant = tenants.members.get(own) ?? tenants.add(new Tenant(own, priority));
    if (tenant.served === Number.NEGATIVE_INFINITY) {
      this.priorities.raise(priority);
      tenants.raise(tenant);
      tenant.seenAt = priority.seenAt = now;
    }
    return tenant;
  }

  find(name: string, priorityName: string | undefined): Tenant | undefined {
    return this.priorities.members.get(this.shareOf(priorityName)[0])?.tenants.members.get(name);
  }

  mayWait(tenant: Tenant): boolean {
    return tenant.name !== OTHER_TENANTS;
  }

  /** Counts a call that has just come. */
  ask(tenant: Tenant, cost: number, waitMs: number, now: number): void {
    const { priority } = tenant;
    const overMs = Math.min(LONGEST_SAMPLE_MS, this.limit.perMs);
    priority.ask(cost, waitMs, now, overMs);
    tenant.ask(cost, waitMs, now, overMs);
    if (waitMs > 0) satisfy(tenant, now);
    this.priorities.review(now);
    this.priorities.raise(priority);
    priority.tenants.review(now);
    priority.tenants.raise(tenant);
  }

  /** Lets time pass for a line that gets no calls. */
  review(now: number): void {
    this.priorities.review(now, CALLS_A_REVIEW);
    for (const { tenants } of this.priorities.members.values()) tenants.review(now, CALLS_A_REVIEW);
  }

  /** `atFront` is for a waiter whose turn came to nothing. */
  enqueue(place: P, atFront: boolean, now: number): void {
    const { tenant } = place;
    const { first, last } = tenant;
    place.position = tenant.left + (atFront ? 0 : tenant.queued);
    this.link(tenant, atFront ? undefined : last, place);
    this.link(tenant, place, atFront ? first : undefined);
    this.count(place, 1, now);
  }

  remove(place: P, now: number): void {
    const { tenant } = place;
    tenant.left += place.cost;
    tenant.seenAt = tenant.priority.seenAt = now;
    this.link(tenant, place.before, place.after);
    this.count(place, -1, now);
  }

  next(): P | undefined {
    return this.priorities.next()?.tenants.next()?.first as P | undefined;
  }

  /** Whether a call of this tenant would go before every waiter. */
  isFirst(tenant: Tenant): boolean {
    const next = this.next()?.tenant;
    if (next === undefined) return true;
    return next.priority === tenant.priority ? tenant.rank < next.rank : tenant.priority.rank < next.priority.rank;
  }

  /** Whether nobody waits, and no tokens are being saved up for a larger call or for another priority. */
  isPlain(tenant: Tenant, need: number): boolean {
    return this.waiters === 0 && this.priorities.members.size === 1 && tenant.priority.tenants.largestClaim <= need;
  }

  /** The first waiters of the tenants in its priority whose turns come soon after this one's. */
  closeBehind({ tenant }: P): P[] {
    return tenant.priority.tenants.closeBehind(tenant).map(({ first }) => first as P);
  }

  /** The free tokens that a call must find. One that does not wait also leaves room for its own tenant's first waiter. */
  threshold(tenant: Tenant, need: number, waits: boolean, now: number): number {
    const { priority } = tenant;
    const within = this.thresholdWithin(tenant, need + (waits ? 0 : (tenant.first?.need ?? 0)), now);
    const waiter = this.priorities.awaitedBefore(priority)?.tenants.next();
    const awaited = waiter ? this.thresholdWithin(waiter, waiter.first!.need, now) : 0;
    return this.priorities.threshold(priority, within, awaited, now);
  }

  /** The calls that are expected from those who come before this tenant. */
  expectedBefore(tenant: Tenant): Expected[] {
    return [...this.priorities.expectedBefore(tenant.priority), ...tenant.priority.tenants.expectedBefore(tenant)];
  }

  /** The tokens that others must get before this tenant is due. */
  lead(tenant: Tenant, now: number): number {
    return Math.max(this.priorities.lead(tenant.priority, now), tenant.priority.tenants.lead(tenant, now));
  }

  serve(tenant: Tenant, tokens: number, now: number): void {
    satisfy(tenant, now);
    tenant.priority.tenants.serve(tenant, tokens);
    this.priorities.serve(tenant.priority, tokens);
    // A window's tokens may all go in one round, in which those who are passed over must be seen to fall behind.
    if (this.limit.traits.bucket) return;
    this.priorities.review(now);
    tenant.priority.tenants.review(now);
  }

  adjust(tenant: Tenant, tokens: number): void {
    tenant.priority.tenants.adjust(tenant, tokens);
    this.priorities.adjust(tenant.priority, tokens);
  }

  /** It holds this many permits more, or fewer. */
  hold(tenant: Tenant, permits: number): void {
    tenant.held += permits;
    tenant.priority.held += permits;
    this.adjust(tenant, 0);
  }

  /** Keeps tokens for the caller's next try, once it is due. */
  refuse(tenant: Tenant, need: number, retryAt: number, now: number): void {
    tenant.refused(need, retryAt, now);
    tenant.priority.refused(this.thresholdWithin(tenant, need, now), retryAt, now);
  }

  /** About how many waiting tokens go before this call. */
  tokensAhead({ tenant, position }: P): number {
    const { priority } = tenant;
    const own = Math.max(0, position - tenant.left);
    const within = own + priority.tenants.tokensAhead(tenant, own);
    return within + this.priorities.tokensAhead(priority, within);
  }

  private thresholdWithin(tenant: Tenant, need: number, now: number): number {
    const { tenants } = tenant.priority;
    return tenants.threshold(tenant, need, tenants.awaitedBefore(tenant)?.first?.need ?? 0, now);
  }

  private shareOf(name: string | undefined): [id: string, weight: number] {
    const { priorities } = this.limit;
    if (priorities === undefined) return ['', 1];
    const known = name !== undefined && priorities.has(name) ? name : [...priorities.keys()].at(-1)!;
    const weight = priorities.get(known)!;
    return [weight === 0 ? LEFTOVERS : known, weight];
  }

  private link(tenant: Tenant, before: Place | undefined, after: Place | undefined): void {
    if (before) before.after = after;
    else tenant.first = after;
    if (after) after.before = before;
    else tenant.last = before;
  }

  private count({ tenant, cost }: Place, sign: 1 | -1, now: number): void {
    const { priority } = tenant;
    this.waiters += sign;
    this.queued += sign * cost;
    for (const share of [tenant, priority]) {
      share.countWait(now);
      share.waiters += sign;
      share.queued += sign * cost;
    }
    const edge = sign > 0 ? 1 : 0;
    if (tenant.waiters === edge) priority.tenants.requeue(tenant);
    if (priority.waiters === edge) this.priorities.requeue(priority);
  }
}

/** A tenant that was never refused does not end what its priority is saving up for another. */
function satisfy(tenant: Tenant, now: number): void {
  if (tenant.needAt(now) > 0) tenant.priority.satisfied();
  tenant.satisfied();
}
