/** What is kept of one minute or hour. Summaries of one kind add up, in any order, and can be cut to a size. */
export interface Summary {
  /** Adds what the `save` of another gave. */
  load(saved: unknown): void;
  save(): unknown;
  /** Drops what matters least, until what `save` gives is about `bytes` of JSON at most. */
  trim(bytes: number): void;
}

/** What an item adds to a JSON list. */
export function bytesOf(item: unknown): number {
  return Buffer.byteLength(JSON.stringify(item)) + 1;
}

export function withoutLastZeros(row: readonly number[]): number[] {
  return row.slice(0, row.findLastIndex((count) => count !== 0) + 1);
}

export interface Claim<T> {
  readonly item: T;
  readonly bytes: number;
}

/**
 * Shares `room` evenly among lists, each with its most wanted item first, so that a long list crowds out no short one.
 * At a tie the earlier list wins. An item that is in several lists is paid for once.
 */
export function shareRoom<T>(lists: readonly (readonly Claim<T>[])[], room: number): Set<T> {
  const queue = lists.flatMap((list) => {
    let ahead = 0;
    return list.map((claim) => {
      ahead += claim.bytes;
      return { claim, ahead: ahead - claim.bytes };
    });
  });
  const kept = new Set<T>();
  let left = room;
  for (const { claim } of queue.sort((a, b) => a.ahead - b.ahead)) {
    if (kept.has(claim.item) || claim.bytes > left) continue;
    left -= claim.bytes;
    kept.add(claim.item);
  }
  return kept;
}
