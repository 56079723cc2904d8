/** By key, an override's settings as JSON. */
export type OverrideTable = Map<string, string>;

/** By rule, the keys whose overrides have changed. */
export type ChangedKeys = ReadonlyMap<string, readonly string[]>;

export function tableOf(overrides: object): OverrideTable {
  const table: OverrideTable = new Map();
  // Many keys share few settings, and so one string.
  const texts = new Map<string, string>();
  for (const key of Object.keys(overrides)) {
    const text = JSON.stringify(overrides[key as never]);
    if (!texts.has(text)) texts.set(text, text);
    table.set(key, texts.get(text)!);
  }
  return table;
}

/** Rows whose values are JSON, as one JSON object. */
export function objectText(rows: Iterable<readonly [string, string | null]>): string {
  const members: string[] = [];
  for (const [key, value] of rows) members.push(`${JSON.stringify(key)}:${value}`);
  return `{${members.join(',')}}`;
}
