// Charging the store for what was admitted without it. See `WriteBack` in limiter.proto.
import { tokensIn } from '../leases/terms.js';
import type { CallTerms } from '../limits/call-terms.js';
import type { Limit } from '../limits/limit.js';
import { BACKDATE, type Step, step } from '../limits/step.js';

export const MAX_WRITE_BACK_KEYS = 256;
export const MAX_WRITE_BACK_ENTRIES = 2048;
export const MAX_ENTRIES_A_KEY = 256;

export interface Admitted {
  rule: string;
  key: string;
  tokens: number[];
  ageMs: number[];
  terms?: CallTerms | undefined;
}

/** A refund that a node made in memory, of usage that Redis holds. */
export interface Refund {
  rule: string;
  key: string;
  tokens: number;
  /** On the store's clock. Undefined for the newest usage. */
  chargedAt: number | undefined;
  terms?: CallTerms | undefined;
}

export interface WriteBack {
  id: string;
  admitted: Admitted[];
  refunds?: Refund[] | undefined;
}

/** A write-back that is waiting to be confirmed. Its ages were true at `at`, on its keeper's clock. */
export interface PendingWriteBack extends WriteBack {
  readonly at: number;
}

export function aged({ id, admitted, refunds, at }: PendingWriteBack, now: number): WriteBack {
  const ms = Math.max(0, now - at);
  return { id, refunds, admitted: admitted.map((each) => ({ ...each, ageMs: each.ageMs.map((age) => age + ms) })) };
}

/**
 * Joins the admissions that a bucket would not have refilled between, at the time of the first. The store takes the
 * refill since then off each step, and would otherwise take it off several times.
 */
function bucketSteps(limit: Limit, { key, tokens, ageMs }: Admitted): Step[] {
  const steps: Step[] = [];
  let [total, sinceMs] = [0, ageMs[0] ?? 0];
  for (const [i, age] of ageMs.entries()) {
    let used = total - tokensIn(limit, sinceMs - age);
    if (used > 0) steps.pop();
    else [total, sinceMs, used] = [0, age, 0];
    total += Math.max(0, Math.min(tokens[i]!, limit.capacity - used));
    steps.push(step(limit, key, BACKDATE, Math.round(total), sinceMs));
  }
  return steps;
}

export function backdatingSteps(limit: Limit, admitted: Admitted): Step[] {
  if (limit.concurrent) return [];
  if (limit.traits.bucket) return bucketSteps(limit, admitted);
  return admitted.tokens.map((tokens, i) => step(limit, admitted.key, BACKDATE, tokens, admitted.ageMs[i]!));
}
