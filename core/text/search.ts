export interface Found<T> {
  readonly page: T[];
  readonly total: number;
  /** That of the last page, if the list has shrunk below the one asked for. */
  readonly offset: number;
}

/** Tells whether a text holds every word of `search`, in any case. Undefined if that has no words. */
export function matcherOf(search: string): ((text: string) => boolean) | undefined {
  const words = [...new Set(search.toLowerCase().split(/\s+/))].filter(Boolean);
  if (words.length === 0) return undefined;
  return (text) => {
    const folded = text.toLowerCase();
    return words.every((word) => folded.includes(word));
  };
}

/** The first `count` items in order. Of a long list, most cost one comparison. */
function firstInOrder<T>(items: readonly T[], count: number, order: (a: T, b: T) => number): T[] {
  let first: T[] = [];
  let last: T | undefined;
  for (const item of items) {
    if (last !== undefined && order(item, last) >= 0) continue;
    if (first.push(item) < 2 * count) continue;
    first = first.sort(order).slice(0, count);
    last = first.at(-1);
  }
  return first.sort(order).slice(0, count);
}

/** One page of the items whose text matches `search`. With no `order`, they keep theirs. */
export function findPage<T>(
  items: readonly T[],
  textOf: (item: T) => string,
  { search, offset: wanted, size }: { search: string; offset: number; size: number },
  order?: (a: T, b: T) => number,
): Found<T> {
  const holdsAll = matcherOf(search);
  const matches = holdsAll ? items.filter((item) => holdsAll(textOf(item))) : items;
  const total = matches.length;
  const offset = wanted < total ? wanted : Math.max(0, Math.ceil(total / size) - 1) * size;
  const ordered = order ? firstInOrder(matches, offset + size, order) : matches;
  return { page: ordered.slice(offset, offset + size), total, offset };
}
