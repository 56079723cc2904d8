// Turns the keys of names.ts back into descriptors, for people. The dashboard bundles this, so it imports nothing.

/** No name in a rules file starts with @. */
export const ROOT = '@envoy';

/** Undoes `withValue`. Undefined for any other text, such as a digest. */
function valuesOf(key: string): string[] | undefined {
  const values: string[] = [];
  for (let rest = key; rest !== ''; ) {
    const [head, length] = /^(0|[1-9]\d*):/.exec(rest) ?? [];
    if (head === undefined || head.length + Number(length) > rest.length) return undefined;
    values.push(rest.slice(head.length, head.length + Number(length)));
    rest = rest.slice(head.length + Number(length));
  }
  return values.length > 0 ? values : undefined;
}

/** What each level of the config matches. Undefined if the rule's name was too long to hold them. */
export function levelsOf(rule: string): string[] | undefined {
  if (rule.includes('#')) return undefined;
  try {
    return rule.split('/').slice(2).map(decodeURIComponent);
  } catch {
    return undefined;
  }
}

/** Quotes a value that could be taken for two. */
function shown(value: string): string {
  return /, |"/.test(value) ? JSON.stringify(value) : value;
}

function ownLimitKey(key: string): string {
  const [, rate, entries = ''] = /^(\d+\/\w+)\/(.*)$/s.exec(key) ?? [];
  const values = valuesOf(entries);
  if (values === undefined || values.length % 2 !== 0) return key;
  const pairs = values.flatMap((value, i) => (i % 2 === 1 ? `${shown(values[i - 1]!)}=${shown(value)}` : []));
  return `${pairs.join(', ')} (${rate})`;
}

/** A key as its caller sent it: `user=alice` for Envoy's `5:alice`. Any other key is left as it is. */
export function readableKey(rule: string, key: string): string {
  if (!rule.startsWith(`${ROOT}/`)) return key;
  if (rule.endsWith('/@own')) return ownLimitKey(key);
  const [values, levels] = [valuesOf(key), levelsOf(rule)];
  if (values === undefined || (levels && levels.length !== values.length)) return key;
  if (levels === undefined) return values.map(shown).join(', ');
  // Where the config fixes a value or has a star, it joins the name and the value with an underscore. So do we.
  const entry = (level: string, value: string): string =>
    value === '' ? level : level.includes('*') ? shown(value) : `${level}=${shown(value)}`;
  return levels.map((level, i) => entry(level, values[i]!)).join(', ');
}
