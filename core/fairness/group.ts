import { Heap } from 'heap-js';
import { tokensIn } from '../leases/terms.js';
import type { Limit } from '../limits/limit.js';
import type { Share } from './share.js';
import { type Expected, Survey } from './survey.js';

/**
 * A survey reads every member, so it is made once in `members / SURVEYED_A_CALL` calls. Its cost a call is then
 * constant.
 */
const SURVEYED_A_CALL = 8;
/** A member that has been away may catch up on this much of the rate, split among all. */
const CREDIT_MS = 1000;
/** A heavy member may catch up this many times as much: a window's tokens can all go between two of its calls. */
const HEAVY_CREDITS = 3;
/** Each token served raises the level by this part of an even share, so that a stream of newcomers starves nobody. */
const DRIFT = 0.5;
/**
 * The parts of the capacity that may stay free: for light callers who might come, and to tell apart those who are ahead.
 * A bucket loses nothing by it, but a window or a concurrency rule does.
 */
const SPARE = { bucket: { light: 0.25, lead: 0.25 }, other: { light: 0.08, lead: 0.003 } };
/** Room is kept for this many calls of light callers. A bucket also keeps this much time's worth of their rate. */
const SPARE_CALLS = 6;
const SPARE_MS = 100;
/** A `prompt` group keeps room for one waiter's call in a window, and for this many under a concurrency rule. */
const PROMPT_CALLS = 2;
/** A bucket that is kept fuller than this would overflow between two calls. */
const CEILING = 0.75;
/** An estimate looks at this many members. */
const SAMPLE = 64;
const LONGEST_MEMORY_MS = 600_000;
/** A full group looks for quiet members no more often than this. */
const CLEARING_MS = 500;

/** A member's place among those with waiters, as of when it was queued. */
interface Entry<Member> {
  readonly member: Member;
  readonly rank: number;
  readonly order: number;
}

/**
 * Members that share tokens max-min fairly, by start-time fair queueing. `level` is the virtual time: the highest
 * `served` that any member had just before it was served. A member at or below it is due: those who are further ahead
 * must leave room for its next call.
 */
export class Group<Member extends Share> {
  readonly members = new Map<string, Member>();
  private level = 0;
  private weights = 0;
  private readonly entries = new Map<Member, Entry<Member>>();
  private readonly heap = new Heap<Entry<Member>>((a, b) => a.rank - b.rank || a.order - b.order);
  private order = 0;
  private survey: Survey;
  private surveyIn = 0;
  private clearedAt = Number.NEGATIVE_INFINITY;

  /**
   * `limit` and `rate` give the key's limit, and the tokens a millisecond that this group has of it, as they are now.
   * In a `prompt` group, even a light member that can wait should not have to.
   */
  constructor(
    private readonly limit: () => Limit,
    private readonly rate: () => number,
    private readonly prompt: boolean = false,
  ) {
    this.survey = new Survey([], limit(), 0, 0, 0);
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
    const credit = this.credit * (this.survey.heavy.has(member) ? HEAVY_CREDITS : 1);
    if (member.waiters === 0) member.served = Math.max(member.served, this.level - credit);
  }

  /** Takes a new survey if enough calls have come since the last. */
  review(now: number, calls: number = 1): void {
    this.surveyIn -= calls * SURVEYED_A_CALL;
    if (this.surveyIn > 0) return;
    this.surveyIn = this.members.size;
    const { credit } = this;
    const limit = this.limit();
    const memoryMs = Math.min(LONGEST_MEMORY_MS, 2 * limit.perMs);
    const active: Member[] = [];
    for (const member of this.members.values()) {
      if (member.isActive(limit.perMs, now)) {
        if (member.weight > 0) active.push(member);
      } else if (now - member.seenAt > memoryMs || member.served <= this.level - credit) {
        this.remove(member);
      }
    }
    this.survey = new Survey(active, limit, this.rate(), this.level, now);
  }

  /** For a group that is full. It forgets what its quiet members have had. */
  makeRoom(now: number): void {
    if (now - this.clearedAt < CLEARING_MS) return;
    this.clearedAt = now;
    const { perMs } = this.limit();
    for (const member of this.members.values()) if (!member.isActive(perMs, now)) this.remove(member);
  }

  /** What this member may have, if all others want their share. */
  rateOf(member: Member): number {
    return Math.min(
      this.rate(),
      member.weight === 0 ? Math.max(0, this.rate() - this.survey.light.rate) : this.survey.fairRate * member.weight,
    );
  }

  /** The waiter that `member` must leave room for, if any. */
  awaitedBefore(member: Member): Member | undefined {
    const other = this.next();
    const first = other !== undefined && other.rank < member.rank && (member.weight === 0 || this.isDue(other));
    return first && !this.isExempt(member) ? other : undefined;
  }

  /** The free tokens that a call of `member` must find, if it needs `need` itself and a waiter before it `awaited`. */
  threshold(member: Member, need: number, awaited: number, now: number): number {
    if (this.isExempt(member)) return need;
    const { capacity, traits, concurrent } = this.limit();
    const { survey } = this;
    const spare = traits.bucket ? SPARE.bucket : SPARE.other;
    const owed = survey.owedBefore(member.rank);
    const waiting = this.prompt && !traits.bucket ? (concurrent ? PROMPT_CALLS : 1) * survey.lightCost.any : 0;
    const polled = SPARE_CALLS * survey.lightCost.polled;
    const expected = Math.max(waiting, polled && polled + (traits.bucket ? SPARE_MS * survey.light.rate : 0));
    const forLight = this.isHeavy(member) ? Math.min(capacity * spare.light, expected) : 0;
    // The further ahead it is, the more it leaves. So of several that call, the one least ahead is served.
    const lead = member.maxWaitMs === 0 ? Math.min(capacity * spare.lead, this.lead(member, now)) : 0;
    const least = need + Math.max(awaited, Math.min(owed, survey.largestClaim));
    return Math.max(least, Math.min(need + Math.floor(awaited + owed + forLight + lead), capacity * CEILING));
  }

  /** The tokens that other members who want more must get before this one is due. */
  lead(member: Member, now: number): number {
    if (member.weight === 0) return this.survey.unsatisfiedWeight > 0 ? this.limit().capacity : 0;
    const others = this.survey.unsatisfiedWeight - (member.isUnsatisfied(now) ? member.weight : 0);
    return Math.max(0, others) * Math.max(0, member.served - this.level);
  }

  /** The calls that are expected from those who come before this member. */
  expectedBefore(member: Member): Expected[] {
    if (!this.isHeavy(member)) return [];
    const { light, behind } = this.survey;
    const maxWaitMs = this.prompt ? 0 : light.maxWaitMs / 2;
    const isBehind = member.weight > 0 && member.served < this.level - this.survey.step;
    return isBehind ? [{ ...light, maxWaitMs }] : [{ ...light, maxWaitMs }, behind];
  }

  /** The largest cost for which a refused caller is expected to try again. */
  get largestClaim(): number {
    return this.survey.largestClaim;
  }

  /** Whether `expectedBefore` may have any. */
  get expectsCalls(): boolean {
    return this.members.size > 1 && this.survey.heavy.size + this.survey.light.rate > 0;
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
    const entry = { member, rank: member.rank, order: this.order++ };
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

  /** Of a sample of the other members with waiters, those that are at most one call ahead of this one, in their order. */
  closeBehind(member: Member): Member[] {
    return this.sample(member)
      .filter(({ rank }) => rank <= member.rank + this.survey.step)
      .sort((a, b) => a.rank - b.rank);
  }

  /** About how many waiting tokens of the others go before `member` has had `tokens` more. */
  tokensAhead(member: Member, tokens: number): number {
    const turn = member.weight === 0 ? Number.POSITIVE_INFINITY : member.served + tokens / member.weight;
    const others = this.sample(member);
    let ahead = 0;
    for (const { queued, served, weight } of others) {
      if (weight > 0) ahead += Math.min(queued, Math.max(0, turn - served) * weight);
    }
    return others.length < SAMPLE ? ahead : (ahead * (this.entries.size - 1)) / SAMPLE;
  }

  private sample(except: Member): Member[] {
    const sample: Member[] = [];
    for (const member of this.entries.keys()) if (member !== except && sample.push(member) === SAMPLE) break;
    return sample;
  }

  /** On a concurrency rule the ranks alone say who is first. */
  private isDue(member: Member): boolean {
    return member.weight > 0 && (member.served <= this.level || this.limit().concurrent);
  }

  private isHeavy(member: Member): boolean {
    return member.weight === 0 || this.survey.heavy.has(member);
  }

  /** It may take any free token: it is alone, or due and within its share. */
  private isExempt(member: Member): boolean {
    return member.weight > 0 && (member.weight >= this.weights - 1e-9 || (this.isDue(member) && !this.isHeavy(member)));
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
