/**
 * The max-min fair level: giving each claim `min(claim, level)` hands out exactly `total`.
 * Infinity if `total` covers every claim.
 */
export function fairLevel(total: number, claims: readonly number[]): number {
  const ascending = Float64Array.from(claims).sort();
  let left = total;
  for (let i = 0; i < ascending.length; i++) {
    const even = left / (ascending.length - i);
    if (ascending[i]! > even) return even;
    left -= ascending[i]!;
  }
  return Number.POSITIVE_INFINITY;
}
