// Steps and verdicts as the columns that travel on the wire.
import { argumentOf, CHARGE, type Step, type Verdict, verdict } from '../core/limits/step.js';
import type { Batch, Verdicts } from '../proto/gen/weir/v1/limiter.js';

const FITS = 1;
const DEGRADED = 2;
const UNKNOWN = 4;

/** Stands for each check of a request that names a rule which the node does not have. */
export const UNKNOWN_RULE: Verdict = verdict(false, 0, 0, 0, 0, false);

export function encodeBatch(steps: readonly Step[]): Batch {
  const indexes = new Map<string, number>();
  const ruleIndexes: number[] = [];
  const keys: string[] = [];
  let plain = true;
  let rule: string | undefined;
  let index = 0;
  for (const s of steps) {
    if (s.limit.rule !== rule) {
      rule = s.limit.rule;
      index = indexes.get(rule) ?? indexes.size;
      indexes.set(rule, index);
    }
    ruleIndexes.push(index);
    keys.push(s.key);
    plain &&= s.cost === 1 && s.operation === CHARGE && !s.joined && s.maxDelayMs === Number.POSITIVE_INFINITY;
  }
  // A batch of plain charges of 1, which is the usual one, leaves the other columns empty.
  const rest = plain ? [] : steps;
  return {
    rules: [...indexes.keys()],
    ruleIndexes,
    keys,
    costs: rest.map((s) => s.cost),
    operations: rest.map((s) => s.operation),
    joined: rest.map((s) => s.joined),
    bounds: rest.map(argumentOf),
  };
}

export function encodeVerdicts(verdicts: readonly Verdict[]): Verdicts {
  const first = verdicts[0]?.at ?? 0;
  return {
    flags: verdicts.map((v) => (v === UNKNOWN_RULE ? UNKNOWN : (v.fits ? FITS : 0) | (v.degraded ? DEGRADED : 0))),
    remaining: verdicts.map((v) => v.remaining),
    // A draw has no wait, so its tokens travel in this column; see `withDraws`.
    waitMs: verdicts.every((v) => v.waitMs + v.drawn === 0) ? [] : verdicts.map((v) => v.waitMs + v.drawn),
    resetMs: verdicts.map((v) => v.resetMs),
    at: verdicts.every((v) => v.at === first) ? [first] : verdicts.map((v) => v.at),
  };
}

export function decodeVerdicts({ flags, remaining, waitMs, resetMs, at }: Verdicts): Verdict[] {
  const waits = waitMs.length > 0;
  return flags.map((bits, i) =>
    bits & UNKNOWN
      ? UNKNOWN_RULE
      : verdict(
          (bits & FITS) !== 0,
          remaining[i]!,
          waits ? waitMs[i]! : 0,
          resetMs[i]!,
          at[at.length === 1 ? 0 : i]!,
          (bits & DEGRADED) !== 0,
        ),
  );
}
