import type { KeyCount, Usage } from '../../proto/gen/weir/v1/limiter.js';

export interface KeyEstimate extends KeyCount {
  /** How many calls stand behind each one that was seen. 1 for a count, which is certain. */
  readonly scale: number;
  /** Of the estimate. 0 for a count. */
  readonly variance: number;
}

function scaledUp(
  sample: readonly string[],
  calls: number,
  counts: (estimate: number) => Partial<KeyCount>,
): KeyEstimate[] {
  const scale = calls / sample.length;
  return [...new Set(sample)].map((key) => {
    const seen = sample.filter((each) => each === key).length;
    const variance = Math.max(0, scale * (scale - 1)) * seen * (1 - seen / sample.length);
    return { key, allowed: 0, refused: 0, shadowed: 0, ...counts(scale * seen), scale, variance };
  });
}

/**
 * What a report says of its keys. An older SDK sends only a sample, which is scaled up to all its calls. Such
 * estimates add up to the truth over many reports, but a few of them say little.
 */
export function keyCounts({ keys, allowed, refused, shadowed, allowedKeys, refusedKeys }: Usage): KeyEstimate[] {
  if (keys.length > 0) {
    return keys.map(({ key, allowed, refused, shadowed }) => ({
      key,
      allowed,
      refused,
      shadowed,
      scale: 1,
      variance: 0,
    }));
  }
  return [
    ...scaledUp(refusedKeys, refused, (estimate) => ({ refused: estimate })),
    // A sample does not say which of the allowed were shadowed, unless all were.
    ...scaledUp(allowedKeys, allowed, (estimate) => ({
      allowed: estimate,
      shadowed: shadowed === allowed ? estimate : 0,
    })),
  ];
}
