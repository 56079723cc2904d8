import { Heap } from 'heap-js';
import { tokensIn } from '../leases/terms.js';
import type { Limit } from '../limits/limit.js';
import { ACTIVE_MS, type Share } from './share.js';

/** Each call pays for this many members of the next survey, so a large group costs no more a call than a small one. */
const SURVEYED_A_CALL = 8;
/** A member that has been away may catch up on this much of the rate, split among all. */
const CREDIT_MS = 1000;
/** Each token served raises the level by this part of an even share, so that a stream of newcomers starves nobody. */
const DRIFT = 0.5;
/** The parts of the capacity that may stay free for callers who might come. A bucket loses nothing by it; a window does. */
const SPARE = { bucket: 0.25, window: 0.003 };
/** A bucket that is kept fuller than this would overflow between two calls. */
const CEILING = 0.75;
/** Calls come unevenly, so more are expected than the mean. */
const DEMAND_MARGIN = 1.25;
const LONGEST_MEMORY_MS = 600_000;

/** A member's place among those with waiters, as of when it was queued. */
interface Entry<Member> {
  readonly member: Member;
  readonly load: number;
  readonly served: number;
  readonly order: number;
}

/** The greatest value that any member has, so that each can ask for the greatest of the others'. */
class Greatest {
  private first = 0;
  private second = 0;
  private of: Share | undefined;

  add(member: Share, value: number): void {
    if (value > this.first) [this.second, this.first, this.of] = [this.first, value, member];
    else this.second = Math.max(this.second, value);
  }

  without(member: Share): number {
    return member === this.of ? this.second : this.first;
  }
}

/** What the members ask for, as last seen. */
class Survey {
  /** The needs of refused callers: of those whose turn it is, and of all. */
  readonly owed = new Greatest();
  readonly wanted = new Greatest();
  /** The costs of callers that do not wait. */
  readonly polled = new Greatest();
  /** The weights of members that are refused or wait, and of those that have called lately. */
  hungry = 0;
  active = 0;
  /** In tokens a millisecond: the demand of members that are well within their share, and of all. */
  light = 0;
  demand = 0;
  /** The most that one call adds to a member's `served`. */
  step = 0;
}

/**
 * Members that share tokens max-min fairly, by start-time fair queueing. `level` is what the member furthest ahead had had
 * when it was last served. One at or below it is due, and may take any free token. One above it must leave room for those.
 */
export class Group<Member extends Share> {
  readonly members = new Map<string, Member>();
  private level = 0;
  private weights = 0;
  private readonly entries = new Map<Member, Entry<Member>>();
  private readonly heap = new Heap<Entry<Member>>(
    (a, b) => a.load - b.load || a.served - b.served || a.order - b.order,
  );
  private order = 0;
  private survey = new Survey();
  private surveyIn = 0;

  /** `limit` gives the key's limit as it is now. */
  constructor(private readonly limit: () => Limit) {}

  /** Those with waiters. */
  get waiting(): ReadonlyMap<Member, unknown> {
    return this.entries;
  }

  add(member: Member): Member {
    this.members.set(member.name, member);
    this.weights += member.weight;
    return member;
  }

  reweigh(member: Member, weight: number): void {
    this.weights += weight - member.weight;
    member.weight = weight;
  }

  /** Call as a member's call comes. One that has asked for little cannot save up more than its credit. */
  raise(member: Member): void {
    if (member.waiters === 0) member.served = Math.max(member.served, this.level - this.credit);
  }

  /** Takes a new survey, once enough calls have paid for it. */
  review(now: number, calls: number = 1): void {
    this.surveyIn -= calls * SURVEYED_A_CALL;
    if (this.surveyIn > 0) return;
    this.surveyIn = this.members.size;
    const { credit } = this;
    const limit = this.limit();
    const memoryMs = Math.min(LONGEST_MEMORY_MS, 2 * limit.perMs);
    const survey = new Survey();
    for (const member of this.members.values()) {
      const need = member.needAt(now);
      const quietMs = need > 0 || member.waiters > 0 || member.held > 0 ? 0 : now - member.seenAt;
      if (quietMs > ACTIVE_MS) {
        if (quietMs > memoryMs || member.served <= this.level - credit) this.remove(member);
        continue;
      }
      if (member.weight === 0) continue;
      survey.active += member.weight;
      if (need > 0 || member.waiters > 0) survey.hungry += member.weight;
      survey.step = Math.max(survey.step, member.largestCost / member.weight);
      survey.wanted.add(member, need);
      if (this.isDue(member)) survey.owed.add(member, need);
      if (now - member.polledAt <= ACTIVE_MS) survey.polled.add(member, member.largestCost);
      const demand = Math.min(DEMAND_MARGIN * member.demand(now), (tokensIn(limit, 1) * member.weight) / this.weights);
      survey.demand += demand;
      if (member.served < this.level - credit / 2) survey.light += demand;
    }
    this.survey = survey;
  }

  isDue(member: Member): boolean {
    if (member.weight === 0) return false;
    if (member.weight >= this.weights - 1e-9) return true;
    const { concurrent, capacity } = this.limit();
    if (!concurrent) return member.served <= this.level;
    // Permits are shared by how many each holds. Turns decide only over the fraction of one.
    const room = (capacity * member.weight) / Math.max(member.weight, this.survey.active) - member.held;
    return room >= 1 || (room > 0 && member.served <= this.level);
  }

  /** The free tokens that a call of `member` must find, if it needs `need` itself. `awaited` is what a due waiter needs. */
  threshold(member: Member, need: number, awaited: number, now: number): number {
    if (this.isDue(member)) return need;
    const { capacity, traits } = this.limit();
    const { owed, wanted, polled } = this.survey;
    const firm = Math.max(awaited, (member.weight === 0 ? wanted : owed).without(member));
    const spare = capacity * (traits.bucket ? SPARE.bucket : SPARE.window);
    const others = polled.without(member);
    if (others === 0) return need + firm;
    // The further ahead it is, the more it leaves. So of several that call, the one least ahead is served.
    const soft = Math.max(firm, Math.min(spare, 8 * others)) + Math.min(spare, this.lead(member, now));
    return Math.max(need + firm, Math.min(need + Math.floor(soft), capacity * CEILING));
  }

  /** The tokens that other members who want more must get before this one is due. */
  lead(member: Member, now: number): number {
    if (member.weight === 0) return this.survey.active > 0 ? this.limit().capacity : 0;
    const own = member.needAt(now) > 0 || member.waiters > 0 ? member.weight : 0;
    return Math.max(0, this.survey.hungry - own) * Math.max(0, member.served - this.level);
  }

  /** The rate, in tokens a millisecond, at which those who come before this member are expected to call. */
  expectedBefore(member: Member): number {
    if (this.isDue(member)) return 0;
    return member.weight === 0 ? this.survey.demand : this.survey.light;
  }

  /** Whether any member is kept tokens for by `expectedBefore`. */
  get expectsCalls(): boolean {
    return this.members.size > 1 && this.survey.demand > 0;
  }

  /** A call of this member goes ahead. */
  serve(member: Member, tokens: number): void {
    if (member.weight > 0) this.level = Math.max(this.level + (DRIFT * tokens) / (this.weights || 1), member.served);
    this.adjust(member, tokens);
  }

  /** It has had this many tokens more, or fewer. */
  adjust(member: Member, tokens: number): void {
    if (member.weight > 0) member.served += tokens / member.weight;
    this.requeue(member);
  }

  /** Call when a member's place may have changed. Its old entry stays in the heap, and is skipped there. */
  requeue(member: Member): void {
    if (member.waiters === 0) {
      this.entries.delete(member);
      return;
    }
    const { held, weight, served } = member;
    const entry = { member, load: weight === 0 ? Number.MAX_VALUE : held / weight, served, order: this.order++ };
    this.entries.set(member, entry);
    if (this.heap.length > 2 * this.entries.size + 16) this.heap.init([...this.entries.values()]);
    else this.heap.push(entry);
  }

  /** The member whose waiter is next. */
  next(): Member | undefined {
    for (let top = this.heap.peek(); top; top = this.heap.peek()) {
      if (this.entries.get(top.member) === top) return top.member;
      this.heap.pop();
    }
    return undefined;
  }

  /** Twice the largest step, so that nobody loses its turn when the level jumps by one. */
  private get credit(): number {
    const limit = this.limit();
    return Math.max(2 * this.survey.step, Math.min(limit.capacity, tokensIn(limit, CREDIT_MS)) / (this.weights || 1));
  }

  private remove(member: Member): void {
    this.members.delete(member.name);
    this.weights = Math.max(0, this.weights - member.weight);
  }
}
