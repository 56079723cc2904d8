import { bucket } from './algorithms/bucket.js';
import { window } from './algorithms/window.js';
import { type Arithmetic, type Counter, warmth } from './counter.js';
import { type Algorithm, isBucket, type Limit } from './limit.js';
import {
  BACKDATE,
  counterId,
  DRAW,
  PEEK,
  RAISE,
  refuses,
  requestEnd,
  type Step,
  type Verdict,
  verdict,
} from './step.js';

const ARITHMETIC: Record<Algorithm, Arithmetic> = {
  'token-bucket': bucket,
  'leaky-bucket': bucket,
  'fixed-window': window,
  'sliding-window': window,
  'sliding-log': window,
};

/** Absorbs rounding in a bucket's refill, so that a call made right at its retry time passes. */
const EPSILON = 1e-9;
const EPSILON_MS = 1e-3;
const WAIT_PRECISION = 1 / 128;

/** Where counters live between requests. */
export interface CounterTable {
  /** A copy, but for its entries. */
  get(id: string): Counter | undefined;
  /** `keepMs` is how long the counter differs from a fresh one; `fill` is the part of its capacity in use. */
  set(id: string, counter: Counter, now: number, keepMs: number, fill: number): void;
  /** The key was refused, so forgetting it before `until` would let a caller through. */
  pin(id: string, now: number, until: number): void;
}

/** A counter being worked on. It is a copy, so that a refusal changes nothing. */
interface Draft {
  readonly id: string;
  readonly counter: Counter;
  readonly arithmetic: Arithmetic;
  readonly now: number;
  capacity: number;
  /** Tokens that earlier steps of this request will take from the same key. */
  pending: number;
}

function open(table: CounterTable, id: string, limit: Limit, clock: number): Draft {
  const { algorithm } = limit;
  const arithmetic = ARITHMETIC[algorithm];
  const counter = table.get(id) ?? {
    algorithm,
    used: 0,
    at: clock,
    mark: 0,
    since: clock,
    entries: undefined,
    head: 0,
    withinBurst: false,
  };
  if (counter.algorithm !== algorithm) {
    if (ARITHMETIC[counter.algorithm] !== arithmetic) arithmetic.adopt(counter);
    counter.algorithm = algorithm;
  }
  // A clock that steps back stands still for this key, so no interval refills twice.
  const now = Math.max(clock, counter.at);
  const cold = now - counter.at >= limit.perMs + limit.warmUpMs;
  arithmetic.advance(counter, limit, now);
  if (cold && counter.used === 0) counter.since = now;
  return { id, counter, arithmetic, now, capacity: limit.capacity * warmth(counter, limit, now), pending: 0 };
}

/** The time until a step fits. While a key warms up, its capacity and its pace grow to meet it. */
function timeToFit({ limit, cost, maxDelayMs }: Step, { counter, arithmetic, now, capacity, pending }: Draft): number {
  // The longest queue that its caller will wait behind.
  const queue =
    limit.algorithm === 'leaky-bucket' ? (maxDelayMs * limit.limit) / limit.perMs : Number.POSITIVE_INFINITY;
  const waitAsOf = (time: number): number => {
    const part = warmth(counter, limit, time);
    const excess = counter.used + pending - Math.min(limit.capacity * part - cost, queue * part);
    return excess > 0 ? arithmetic.timeToFree(counter, limit, now, Math.min(excess, counter.used), time) : 0;
  };
  let late = waitAsOf(now);
  for (let early = 0; capacity < limit.capacity && late - early > Math.max(1, late * WAIT_PRECISION); ) {
    const middle = (early + late) / 2;
    if (waitAsOf(now + middle) <= middle) late = middle;
    else early = middle;
  }
  return late;
}

function judge(s: Step, draft: Draft, clock: number): Verdict {
  const { limit, operation, cost } = s;
  const { counter, arithmetic, now } = draft;
  const used = counter.used + draft.pending;
  let fits = true;
  let waitMs = 0;
  if (operation === DRAW) {
    const v = verdict(true, 0, 0, 0, clock, false);
    v.drawn = Math.max(0, Math.min(cost, Math.floor(draft.capacity - used - s.reserve + EPSILON)));
    return v;
  }
  if (operation < DRAW) {
    const excess = used + cost - draft.capacity;
    if (limit.capacity === 0 || draft.pending + cost > limit.capacity) {
      fits = false;
      waitMs = Number.POSITIVE_INFINITY;
    } else {
      // An unused key takes any cost within its full capacity, or a large call could never warm it.
      fits = excess <= EPSILON || counter.used === 0;
      if (fits && limit.algorithm === 'leaky-bucket') {
        waitMs = arithmetic.timeToFree(counter, limit, now, used);
        fits = waitMs <= s.maxDelayMs + EPSILON_MS;
      }
      if (!fits) waitMs = timeToFit(s, draft);
    }
    // Even if it does not fit, so that the wait of the key's last check is that of them all.
    if (fits || !limit.shadow) draft.pending += cost;
  }
  return verdict(fits, 0, waitMs, 0, clock, false);
}

/** What a step of a request that passes takes from its key, or if negative gives back. */
function amountOf({ operation, cost }: Step, v: Verdict, { used }: Counter): number {
  if (!v.fits || operation === PEEK) return 0;
  if (operation === RAISE) return Math.max(0, cost - used);
  return operation === DRAW ? v.drawn : cost;
}

function finish(table: CounterTable, s: Step, draft: Draft, v: Verdict, passes: boolean): void {
  const { counter, arithmetic, now } = draft;
  const { limit, ageMs } = s;
  const amount = passes ? amountOf(s, v, counter) : 0;
  const usedBefore = counter.used;
  const past = s.operation >= BACKDATE;
  const chargedAt = past ? Number.POSITIVE_INFINITY : s.chargedAt;
  // A charge from before the counter began, as before a reset, is not in it.
  if (amount < 0 && chargedAt >= counter.since) arithmetic.refund(counter, limit, now, -amount, chargedAt);
  else if (amount > 0 && past) arithmetic.backdate(counter, limit, now, amount, now - ageMs);
  else if (amount > 0) arithmetic.charge(counter, limit, now, amount);
  if (past && counter.used > usedBefore) {
    counter.since = Math.min(counter.since, now - ageMs);
    draft.capacity = limit.capacity * warmth(counter, limit, now);
  }
  v.remaining = Math.max(0, Math.floor(draft.capacity - counter.used + EPSILON));
  v.resetMs = counter.used > 0 ? arithmetic.timeToFree(counter, limit, now, counter.used) : 0;
  if (amount !== 0) {
    counter.withinBurst = isBucket(limit.algorithm) && counter.used <= limit.capacity + EPSILON;
    const keepMs = Math.max(v.resetMs, limit.warmUpMs > 0 ? limit.perMs + limit.warmUpMs : 0);
    table.set(draft.id, counter, now, keepMs, counter.used / Math.max(1, limit.capacity));
  } else if (!v.fits) {
    table.pin(draft.id, now, now + v.resetMs);
  }
}

function applyRequest(table: CounterTable, steps: readonly Step[], clock: number): Verdict[] {
  const opened = new Map<string, Draft>();
  const drafts = steps.map(({ limit, key }) => {
    const id = counterId(limit.rule, key);
    if (!opened.has(id)) opened.set(id, open(table, id, limit, clock));
    return opened.get(id)!;
  });
  const verdicts = steps.map((s, i) => judge(s, drafts[i]!, clock));
  const passes = !steps.some((s, i) => refuses(s, verdicts[i]!));
  for (let i = 0; i < steps.length; i++) finish(table, steps[i]!, drafts[i]!, verdicts[i]!, passes);
  return verdicts;
}

/** Applies a batch at one instant. Each request in it is judged whole before any of it is charged. */
export function applySteps(table: CounterTable, steps: readonly Step[], clock: number): Verdict[] {
  const verdicts: Verdict[] = [];
  for (let start = 0, end = 0; start < steps.length; start = end) {
    end = requestEnd(steps, start);
    if (end > start + 1) {
      verdicts.push(...applyRequest(table, steps.slice(start, end), clock));
      continue;
    }
    const s = steps[start]!;
    const draft = open(table, counterId(s.limit.rule, s.key), s.limit, clock);
    const v = judge(s, draft, clock);
    finish(table, s, draft, v, true);
    verdicts.push(v);
  }
  return verdicts;
}
