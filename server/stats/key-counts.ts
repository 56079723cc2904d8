import type { KeyCount, Usage } from '../../proto/gen/weir/v1/limiter.js';

export interface KeyEstimate extends KeyCount {
  /** How many calls stand behind each one that was seen. 1 for a count, which is certain. */
  readonly scale: number;
}

/**
 * What a report says of its keys. An older SDK sends only a sample, which is scaled up to all its calls. Such
 * estimates add up to the truth over many reports, but a few of them say little.
 */
export function keyCounts({ keys, allowed, refused, shadowed, allowedKeys, refusedKeys }: Usage): KeyEstimate[] {
  if (keys.length > 0) return keys.map((each) => ({ ...each, scale: 1 }));
  const perRefused = refused / refusedKeys.length;
  const perAllowed = allowed / allowedKeys.length;
  // A sample does not say which of the allowed were shadowed, unless all were.
  const perShadowed = shadowed === allowed ? perAllowed : 0;
  return [
    ...refusedKeys.map((key) => ({ key, allowed: 0, refused: perRefused, shadowed: 0, scale: perRefused })),
    ...allowedKeys.map((key) => ({ key, allowed: perAllowed, refused: 0, shadowed: perShadowed, scale: perAllowed })),
  ];
}
