// Seeded requests for a config: most meet its descriptors, some just miss, and a few are malformed.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parseDocument } from 'yaml';
import type { JsonDescriptor, JsonRequest } from '../../test/rig/envoy.js';

type Entries = JsonDescriptor['entries'];

interface Written {
  key: string;
  value?: string;
  descriptors?: Written[];
}

const FILLERS: readonly string[] = ['', 'a', 'é/{b}:*', 'x'.repeat(2000)];

function pathsOf(written: readonly Written[] | undefined, above: Entries): Entries[] {
  return (written || []).flatMap(({ key, value, descriptors }) => {
    const values = new Set(FILLERS.map((filler) => (value ? value.replaceAll('*', filler) : filler)));
    return [...values].flatMap((each) => {
      const path = [...above, { key, value: each }];
      return [path, ...pathsOf(descriptors, path)];
    });
  });
}

/** The files must share one domain. */
export function requestsFor(files: readonly string[], count: number, seed: number): JsonRequest[] {
  const roots = files.map((file) => parseDocument(readFileSync(file, 'utf8'), { schema: 'failsafe' }).toJS());
  const stray = { key: 'stray', value: 'a' };
  const path = fc.constantFrom([stray], ...roots.flatMap((root) => pathsOf(root.descriptors, [])));
  const mostly = <T>(usual: fc.Arbitrary<T>, ...rare: fc.Arbitrary<T>[]): fc.Arbitrary<T> =>
    fc.oneof({ arbitrary: usual, weight: 24 }, ...rare);
  const descriptor = mostly<JsonDescriptor>(
    path.map((entries) => ({ entries })),
    path.map((entries) => ({ entries: [...entries, stray] })),
    path.map((entries) => ({ entries: entries.slice(1) })),
    path.map((entries) => ({ entries: entries.map(({ key, value }) => ({ key, value: `${value}z` })) })),
    fc
      .record({ requestsPerUnit: fc.constantFrom(2, 40), unit: fc.constantFrom('SECOND', 'HOUR', 'MONTH', 'YEAR') })
      .map((limit) => ({ entries: [{ key: 'own', value: `${limit.requestsPerUnit} ${limit.unit}` }], limit })),
  );
  const cost = mostly(fc.constantFrom(0, 0, 1, 1, 2), fc.constantFrom(5, 9), fc.constantFrom(30, 400));
  const costed = fc
    .tuple(descriptor, cost, fc.nat(4))
    .map(([each, hitsAddend, dice]) => (dice === 0 ? { ...each, hitsAddend } : each));
  const request = fc.record({
    domain: mostly(fc.constant<string>(roots[0].domain), fc.constantFrom('', 'unknown')),
    descriptors: mostly(fc.array(costed, { minLength: 1, maxLength: 3 }), fc.array(costed, { maxLength: 8 })),
    hitsAddend: cost,
  });
  return JSON.parse(JSON.stringify(fc.sample(request, { numRuns: count, seed, unbiased: true })));
}
