/** One client's failures since its last success, by when they were heard of. */
export class Streak {
  succeededAt = Number.NEGATIVE_INFINITY;
  private readonly failures: { readonly at: number; count: number }[] = [];

  succeed(at: number): void {
    this.succeededAt = Math.max(this.succeededAt, at);
    this.failures.length = 0;
  }

  /** To bound memory, the failures up to the time `settled` are merged into `enough` entries, the oldest first. */
  fail(count: number, now: number, settled: number, enough: number): void {
    const { failures } = this;
    failures.push({ at: now, count });
    while (failures.length > enough && failures[enough]!.at <= settled) {
      const oldest = failures.shift()!;
      failures[0]!.count += oldest.count;
    }
  }

  /** The failures after `from` and up to `until`. */
  between(from: number, until: number): number {
    return this.failures.reduce((sum, { at, count }) => (at > from && at <= until ? sum + count : sum), 0);
  }
}
