/**
 * What a full table must forget so that at most `most` entries stay. The largest groups lose entries first, so a flood of
 * one breaker's keys costs the others nothing. Within a group the `expendable` go first, each kind in the given order.
 */
export function surplus<T>(groups: readonly (readonly T[])[], most: number, expendable: (entry: T) => boolean): T[] {
  let left = most;
  return [...groups]
    .sort((a, b) => a.length - b.length)
    .flatMap((group, i) => {
      const kept = Math.min(group.length, Math.floor(left / (groups.length - i)));
      left -= kept;
      if (kept === group.length) return [];
      const inOrder = [...group.filter(expendable), ...group.filter((entry) => !expendable(entry))];
      return inOrder.slice(0, group.length - kept);
    });
}
