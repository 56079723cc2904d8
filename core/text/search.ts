export interface Found<T> {
  readonly page: T[];
  readonly total: number;
  /** That of the last page, if the list has shrunk below the one asked for. */
  readonly offset: number;
}

/** One page of the items whose text holds every word of `search`, in any case. */
export function findPage<T>(
  items: readonly T[],
  textOf: (item: T) => string,
  { search, offset: wanted, size }: { search: string; offset: number; size: number },
): Found<T> {
  const words = [...new Set(search.toLowerCase().split(/\s+/))].filter(Boolean);
  const holdsAll = (text: string): boolean => words.every((word) => text.includes(word));
  const matches = words.length > 0 ? items.filter((item) => holdsAll(textOf(item).toLowerCase())) : items;
  const total = matches.length;
  const offset = wanted < total ? wanted : Math.max(0, Math.ceil(total / size) - 1) * size;
  return { page: matches.slice(offset, offset + size), total, offset };
}
