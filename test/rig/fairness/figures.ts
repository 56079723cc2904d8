// Figures of fairness, from what callers were told. They share no code with what they judge.
import { percentile, sum } from '../../../bench/rows.js';
import type { Answer, Capacity, Span } from './traffic.js';

export const MOST_DISTANCE = 0.05;
export const LEAST_USED = 0.99;
export const PROMPT_MS = 100;

export interface Share {
  readonly tenant: string;
  readonly cost: number;
  /** How far its tokens are above its max-min share, as a part of that share; negative if below. */
  readonly distance: number;
}

function tokens(answers: readonly Answer[]): number {
  return sum(answers.map(({ cost }) => cost));
}

function admitted(answers: readonly Answer[]): Answer[] {
  return answers.filter(({ allowed }) => allowed);
}

function answeredIn(answers: readonly Answer[], { from, until }: Span): Answer[] {
  return answers.filter(({ answeredAt }) => answeredAt >= from && answeredAt < until);
}

function supply({ limit, perMs }: Capacity, { from, until }: Span): number {
  return (limit * (until - from)) / perMs;
}

/** The most that any one demand gets under max-min fairness. */
function fairLevel(demands: readonly number[], total: number): number {
  let left = total;
  for (const [i, demand] of [...demands].sort((a, b) => a - b).entries()) {
    const even = left / (demands.length - i);
    if (demand >= even) return even;
    left -= demand;
  }
  return Number.POSITIVE_INFINITY;
}

/** The furthest tenant first. A call counts, as demand too, when it is answered, so those in line at either end skew nothing. */
export function sharesOf(answers: readonly Answer[], capacity: Capacity, span: Span): Share[] {
  const inSpan = answeredIn(answers, span);
  const tenants = [...new Map(answers.map(({ tenant, cost }) => [tenant!, cost]))].map(([tenant, cost]) => {
    const own = inSpan.filter((answer) => answer.tenant === tenant);
    return { tenant, cost, demand: tokens(own), got: tokens(admitted(own)) };
  });
  const level = fairLevel(
    tenants.map(({ demand }) => demand),
    supply(capacity, span),
  );
  return tenants
    .map(({ tenant, cost, demand, got }) => ({ tenant, cost, distance: got / (Math.min(demand, level) || 1) - 1 }))
    .sort((a, b) => Math.abs(b.distance) - Math.abs(a.distance));
}

export function describeShare({ tenant, cost, distance }: Share): string {
  return `${distance > 0 ? '+' : ''}${(100 * distance).toFixed(1)}% (${tenant}, cost ${cost})`;
}

/**
 * The part of the limit that was admitted. A window admits in waves, and one wave more or less in the span would move
 * the figure by a whole period's worth. So this is the mean over spans whose ends slide through a period each.
 */
export function usedOf(answers: readonly Answer[], capacity: Capacity, { from, until }: Span): number {
  const { perMs } = capacity;
  const weight = (at: number): number => Math.max(0, Math.min(1, (at - from) / perMs, (until - at) / perMs));
  const got = sum(admitted(answers).map(({ cost, answeredAt }) => cost * weight(answeredAt)));
  return got / supply(capacity, { from: from + perMs, until });
}

/** An admission, which the store made at some time in the span. */
export interface Admission extends Span {
  readonly cost: number;
}

/** The earliest first. `lagMs` is the longest that an answer can have been on its way. Degraded ones are not promised. */
export function admissionsOf(answers: readonly Answer[], lagMs: (answer: Answer) => number): Admission[] {
  return admitted(answers)
    .filter(({ degraded }) => !degraded)
    .map((answer) => ({
      cost: answer.cost,
      from: Math.max(answer.askedAt, answer.answeredAt - lagMs(answer)),
      until: answer.answeredAt,
    }))
    .sort((a, b) => a.from - b.from);
}

/** The most tokens past the limit in one period. `periodOf` gives the start of a fixed window. */
export function windowExcess(
  admissions: readonly Admission[],
  { limit, perMs }: Capacity,
  periodOf: (time: number) => number = (time) => time,
): number {
  let most = limit;
  for (const [first, { from }] of admissions.entries()) {
    const end = periodOf(from) + perMs;
    let total = 0;
    for (let i = first; i < admissions.length && admissions[i]!.from < end; i++) {
      if (admissions[i]!.until < end) total += admissions[i]!.cost;
    }
    most = Math.max(most, total);
  }
  return most - limit;
}

/** The most tokens past `burst + rate × elapsed`, on a fresh key whose burst is its limit. */
export function bucketExcess(admissions: readonly Admission[], capacity: Capacity, firstAskedAt: number): number {
  let [total, most] = [0, 0];
  for (const { cost, until } of [...admissions].sort((a, b) => a.until - b.until)) {
    total += cost;
    most = Math.max(most, total - capacity.limit - supply(capacity, { from: firstAskedAt, until }));
  }
  return Math.ceil(most);
}

/** Of the paid calls made since the flood began. A refusal's wait counts too. */
export function paidOf(answers: readonly Answer[], floodAt: number): { calls: number; refused: number; p99Ms: number } {
  const paid = answers.filter(({ priority, askedAt }) => priority === 'paid' && askedAt >= floodAt);
  const waits = paid.map(({ askedAt, answeredAt }) => answeredAt - askedAt);
  return { calls: paid.length, refused: paid.length - admitted(paid).length, p99Ms: percentile(waits, 99) };
}

export interface Stops {
  /** For each pause, the time from asking for it to the last admission in any client. */
  readonly lagsMs: number[];
  /** The admissions just before each pause, for as long as it lasts. With none, a pause has shown nothing. */
  readonly before: Answer[][];
}

/** `pausedAt` is when each pause of one key was asked for. */
export function stopsOf(answers: readonly Answer[], pausedAt: readonly number[], pauseMs: number): Stops {
  const all = admitted(answers);
  // The store's clock has whole milliseconds, and a client's may run a little fast.
  const during = (from: number): Answer[] => answeredIn(all, { from, until: from + pauseMs - 5 });
  return {
    lagsMs: pausedAt.map((at) => Math.max(0, ...during(at).map(({ answeredAt }) => answeredAt - at))),
    before: pausedAt.map((at) => answeredIn(all, { from: at - pauseMs, until: at })),
  };
}

export function localPart(answers: readonly Answer[]): number {
  return answers.filter(({ local }) => local).length / answers.length;
}
