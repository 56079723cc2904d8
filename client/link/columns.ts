// Steps and verdicts as the columns that travel on the wire.
import { CHARGE, type Step, type Verdict, verdict } from '../../core/step.js';
import type { Batch, Verdicts } from '../../proto/gen/weir/v1/limiter.js';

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
  for (const s of steps) {
    let index = indexes.get(s.limit.rule);
    if (index === undefined) {
      index = indexes.size;
      indexes.set(s.limit.rule, index);
    }
    ruleIndexes.push(index);
    keys.push(s.key);
    plain &&= s.cost === 1 && s.operation === CHARGE && !s.joined && s.bound === Number.POSITIVE_INFINITY;
  }
  const rest = plain ? [] : steps;
  return {
    rules: [...indexes.keys()],
    ruleIndexes,
    keys,
    costs: rest.map((s) => s.cost),
    operations: rest.map((s) => s.operation),
    joined: rest.map((s) => s.joined),
    bounds: rest.map((s) => s.bound),
  };
}

export function encodeVerdicts(verdicts: readonly Verdict[]): Verdicts {
  const columns: Verdicts = { flags: [], remaining: [], waitMs: [], resetMs: [], at: [] };
  for (const v of verdicts) {
    columns.flags.push(v === UNKNOWN_RULE ? UNKNOWN : (v.fits ? FITS : 0) | (v.degraded ? DEGRADED : 0));
    columns.remaining.push(v.remaining);
    columns.waitMs.push(v.waitMs);
    columns.resetMs.push(v.resetMs);
    columns.at.push(v.at);
  }
  return columns;
}

export function decodeVerdicts({ flags, remaining, waitMs, resetMs, at }: Verdicts): Verdict[] {
  return flags.map((bits, i) =>
    bits & UNKNOWN
      ? UNKNOWN_RULE
      : verdict((bits & FITS) !== 0, remaining[i]!, waitMs[i]!, resetMs[i]!, at[i]!, (bits & DEGRADED) !== 0),
  );
}
