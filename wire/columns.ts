// Steps and verdicts as the columns that travel on the wire.
import type { Limit } from '../core/limits/limit.js';
import { argumentOf, CHARGE, type Step, type Verdict, verdict } from '../core/limits/step.js';
import type { Batch, Flows, Verdicts } from '../proto/gen/weir/v1/limiter.js';

const FITS = 1;
const DEGRADED = 2;
const UNKNOWN = 4;
const CONTENDED = 8;
const PAUSED = 16;
const CROSSED_SHIFT = 8;

/** Stands for each check of a request that names a rule which the node does not have. */
export const UNKNOWN_RULE: Verdict = verdict(false, 0, 0, 0, 0, false);

export function encodeBatch(steps: readonly Step[]): Batch {
  // A limit that came of a call's terms has an entry of its own.
  const indexes = new Map<string | Limit, number>();
  const ruleIndexes: number[] = [];
  const keys: string[] = [];
  let plain = true;
  let withTerms = false;
  let withFlows = false;
  let limit: Limit | undefined;
  let index = 0;
  for (const s of steps) {
    if (s.limit !== limit) {
      limit = s.limit;
      const entry = limit.terms ? limit : limit.rule;
      withTerms ||= limit.terms !== undefined;
      index = indexes.get(entry) ?? indexes.size;
      indexes.set(entry, index);
    }
    ruleIndexes.push(index);
    keys.push(s.key);
    withFlows ||= s.flow !== undefined;
    plain &&= s.cost === 1 && s.operation === CHARGE && !s.joined && s.maxDelayMs === Number.POSITIVE_INFINITY;
  }
  // A batch of plain charges of 1, which is the usual one, leaves the other columns empty.
  const rest = plain ? [] : steps;
  const entries = [...indexes.keys()];
  return {
    rules: entries.map((entry) => (typeof entry === 'string' ? entry : entry.rule)),
    terms: withTerms ? entries.map((entry) => (typeof entry === 'string' ? {} : entry.terms!)) : [],
    ruleIndexes,
    keys,
    costs: rest.map((s) => s.cost),
    operations: rest.map((s) => s.operation),
    joined: rest.map((s) => s.joined),
    bounds: rest.map(argumentOf),
    flows: withFlows ? flowsOf(steps) : undefined,
  };
}

function flowsOf(steps: readonly Step[]): Flows {
  return { tenants: steps.map((s) => s.flow?.tenant ?? ''), priorities: steps.map((s) => s.flow?.priority ?? '') };
}

function flagsOf(v: Verdict): number {
  return v === UNKNOWN_RULE
    ? UNKNOWN
    : (v.fits ? FITS : 0) |
        (v.contended ? CONTENDED : 0) |
        (v.degraded ? DEGRADED : 0) |
        (v.paused ? PAUSED : 0) |
        (v.crossed << CROSSED_SHIFT);
}

export function encodeVerdicts(verdicts: readonly Verdict[]): Verdicts {
  const first = verdicts[0]?.at ?? 0;
  return {
    flags: verdicts.map(flagsOf),
    remaining: verdicts.map((v) => v.remaining),
    // A draw has no wait, so its tokens travel in this column; see `withDraws`.
    waitMs: verdicts.every((v) => v.waitMs + v.drawn === 0) ? [] : verdicts.map((v) => v.waitMs + v.drawn),
    resetMs: verdicts.map((v) => v.resetMs),
    excess: verdicts.every((v) => v.excess === 0) ? [] : verdicts.map((v) => v.excess),
    at: verdicts.every((v) => v.at === first) ? [first] : verdicts.map((v) => v.at),
  };
}

export function decodeVerdicts({ flags, remaining, waitMs, resetMs, at, excess }: Verdicts): Verdict[] {
  const waits = waitMs.length > 0;
  return flags.map((bits, i) => {
    if (bits & UNKNOWN) return UNKNOWN_RULE;
    const [fits, degraded] = [(bits & FITS) !== 0, (bits & DEGRADED) !== 0];
    const v = verdict(fits, remaining[i]!, waits ? waitMs[i]! : 0, resetMs[i]!, at[at.length === 1 ? 0 : i]!, degraded);
    v.paused = (bits & PAUSED) !== 0;
    v.contended = (bits & CONTENDED) !== 0;
    v.crossed = bits >>> CROSSED_SHIFT;
    if (excess.length > 0) v.excess = excess[i]!;
    return v;
  });
}
