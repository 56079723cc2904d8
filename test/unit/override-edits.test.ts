import fc from 'fast-check';
import { expect, test } from 'vitest';
import { afterEdit, type Layered } from '../../server/config/edits.js';
import { changesBetween } from '../../server/config/layer.js';
import { overridesPatch } from '../../server/config/override-edits.js';
import { RuleTables } from '../../server/config/tables.js';

const key = fc.constantFrom('a', 'b', 'constructor');
const spec = fc.record({ limit: fc.integer({ min: 1, max: 2 }) }, { noNullPrototype: true });
const rulesWith = (overrides: Map<string, object>) => ({
  limits: { api: { limit: 5, per: '1s', ...(overrides.size > 0 && { overrides: Object.fromEntries(overrides) }) } },
});

test('a patch of one override leaves the rules and their edits as an edit of the whole rule does', () => {
  const steps = fc.array(fc.tuple(key, fc.option(spec)), { maxLength: 12 });
  const property = fc.property(fc.array(fc.tuple(key, spec), { maxLength: 3 }), steps, (filed, edits) => {
    const overrides = new Map<string, object>(filed);
    let whole: Layered = { rules: rulesWith(overrides), edits: {}, originals: {} };
    const tables = RuleTables.of(whole);
    for (const [name, next] of edits) {
      if (next) overrides.set(name, next);
      else overrides.delete(name);
      const changes = changesBetween(whole.rules, rulesWith(overrides));
      if (changes.length === 0) continue;
      whole = afterEdit(whole, rulesWith(overrides), changes);
      tables.apply(overridesPatch(tables, 'api', [[name, next && JSON.stringify(next)]]));
      expect(tables.layered()).toEqual(whole);
      expect(JSON.parse(tables.documentText())).toEqual(whole.rules);
      expect(tables.overrideCount).toBe(overrides.size);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
