import type { Limit } from '../../core/limits/limit.js';
import { type Level, levelOf } from '../../core/usage/levels.js';
import type { Level as WireLevel } from '../../proto/gen/weir/v1/peer.js';

type KeyState = Pick<WireLevel, 'remaining' | 'resetMs' | 'ageMs'>;

const NO_STATE: KeyState = { remaining: 0, resetMs: 0, ageMs: 0 };

function stateOf({ tokens, ageMs, leftMs }: Level, limit: Limit): KeyState {
  const remaining = Math.max(0, Math.floor(limit.capacity - tokens));
  if (!limit.traits.bucket || limit.limit === 0) return { remaining, resetMs: leftMs + ageMs, ageMs };
  // To a bucket's level, an owner of 0.1.0 adds what it admitted before that level's time, within the last period.
  // This level may count those admissions already, so it is dated a period back.
  return { remaining, resetMs: (tokens * limit.perMs) / limit.limit + limit.perMs, ageMs: limit.perMs };
}

/** Give the key's `limit` for a level that travels with a batch. */
export function encodeLevel(level: Level, limit?: Limit): WireLevel {
  const { rule, key, ...usage } = level;
  return { rule, key, ...(limit ? stateOf(level, limit) : NO_STATE), usage };
}

/** Leaves out a level that has no `usage` if it has run out, or if its rule is unknown. */
export function decodeLevels(
  levels: readonly WireLevel[],
  limitOf?: (rule: string, key: string) => Limit | undefined,
): Level[] {
  return levels.flatMap(({ rule, key, remaining, resetMs, ageMs, usage }) => {
    if (usage) return { rule, key, ...usage };
    const limit = limitOf?.(rule, key);
    return (limit && levelOf(key, { limit, remaining, resetMs, at: 0, takenBy: undefined }, ageMs)) ?? [];
  });
}
