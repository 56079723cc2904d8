/**
 * The max-min fair level: giving each claim `min(claim, level × weight)` hands out exactly `total`.
 * Infinity if `total` covers every claim. Weights are above zero, and 1 by default.
 */
export function fairLevel(total: number, claims: readonly number[], weights: readonly number[] = []): number {
  if (claims.reduce((sum, claim) => sum + claim, 0) <= total) return Number.POSITIVE_INFINITY;
  const ascending = claims
    .map((claim, i) => ({ claim, weight: weights[i] ?? 1 }))
    .sort((a, b) => a.claim / a.weight - b.claim / b.weight);
  let left = total;
  let weightLeft = ascending.reduce((sum, { weight }) => sum + weight, 0);
  for (const { claim, weight } of ascending) {
    if (claim / weight > left / weightLeft) return left / weightLeft;
    left -= claim;
    weightLeft -= weight;
  }
  return Number.POSITIVE_INFINITY;
}
