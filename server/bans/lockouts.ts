import { CHARGE, PEEK, type Step, type Store, type Verdict } from '../../core/limits/step.js';
import type { BanList } from './ban-list.js';
import { withPauses } from './pauses.js';
import { withPeeksFor } from './peeks.js';

/** A count or a refund of what was admitted earlier still goes through. */
const canBeLockedOut = ({ limit, operation }: Step): boolean => limit.lockout !== undefined && operation <= PEEK;

/** No lockout for a call that could never fit, or that was refused only because it would not wait its turn. */
function isOverLimit({ operation, cost }: Step, { fits, remaining, waitMs }: Verdict): boolean {
  return operation === CHARGE && !fits && remaining < cost && waitMs < Number.POSITIVE_INFINITY;
}

/** The usage may outlast the lockout, so the wait is the longer of the two. */
function lockedOut(v: Verdict, leftMs: number): Verdict {
  const waitMs = Math.max(1, leftMs, v.fits ? 0 : v.waitMs);
  return {
    ...v,
    fits: false,
    remaining: 0,
    excess: v.excess - v.remaining,
    waitMs,
    resetMs: Math.max(leftMs, v.resetMs),
  };
}

async function applyWithLockouts(steps: readonly Step[], store: Store, bans: BanList): Promise<Verdict[]> {
  const locked = steps.map((s) => canBeLockedOut(s) && bans.isBanned(s.limit.rule, s.key));
  const sent = withPeeksFor(steps, (i) => locked[i]!);
  return (await store.apply(sent)).map((v, i) => {
    const s = steps[i]!;
    if (sent[i] !== s) v.crossed = 0;
    if (!locked[i] && (v.fits || !canBeLockedOut(s))) return v;
    const { rule, lockout } = s.limit;
    if (!locked[i] && isOverLimit(s, v)) bans.punish(rule, s.key, lockout!, v.waitMs);
    const leftMs = bans.leftMs(rule, s.key);
    return locked[i] || leftMs > 0 ? lockedOut(v, leftMs) : v;
  });
}

/**
 * The store as callers see it: it locks out a key that goes over its limit, and refuses one that is locked out or
 * paused.
 */
export function withLockouts(store: Store, bans: BanList): Store {
  const apply: Store['apply'] = (steps) =>
    steps.some(canBeLockedOut) ? applyWithLockouts(steps, store, bans) : store.apply(steps);
  return withPauses({ apply }, bans.pauses);
}
