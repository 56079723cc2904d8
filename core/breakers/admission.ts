import type { BreakerRule } from './rule.js';
import { openUntil, rampShare, type State } from './state.js';

/** How soon to ask again while others hold the probes, or while traffic ramps up. */
export const SOON_MS = 100;

/** A breaker's refusal. */
export interface Block {
  readonly allowed: false;
  readonly reason: 'breaker-open' | 'ramping-up';
  /** Undefined while an operator holds the breaker open. */
  readonly retryAfterMs: number | undefined;
}

export function blocked(retryAfterMs: number | undefined): Block {
  return { allowed: false, reason: 'breaker-open', retryAfterMs: retryAfterMs && Math.ceil(retryAfterMs) };
}

/** The refusal that every call gets in this state, if there is one. */
export function blockOf(state: State, rule: BreakerRule, now: number): Block | undefined {
  if (state.name === 'forced-open') return blocked(undefined);
  const leftMs = state.name === 'open' ? openUntil(state, rule) - now : 0;
  return leftMs > 0 ? blocked(leftMs) : undefined;
}

/** What becomes of one call. `chance` is spread evenly from 0 to 1 over calls. */
export function admit(state: State, rule: BreakerRule, now: number, chance: number): 'pass' | 'probe' | Block {
  if (state.name === 'forced-closed') return 'pass';
  if (state.name !== 'closed') return blockOf(state, rule, now) ?? 'probe';
  return chance < rampShare(state, rule, now)
    ? 'pass'
    : { allowed: false, reason: 'ramping-up', retryAfterMs: SOON_MS };
}
