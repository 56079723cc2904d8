import { expect, test } from 'vitest';
import { compileLimit, understands } from '../../core/limits/limit.js';
import { Rules } from '../../core/rules/rules.js';

const known = { limit: 10, per: '1s', burst: 20, mode: 'leased', shadow: true, onFailure: 'deny' };

test('a rule of this version is understood', () => {
  expect(understands({ ...known, warmUp: undefined, overrides: { a: { limit: 1 } } })).toBe(true);
  expect(compileLimit('r', known)).toMatchObject({ understood: true, leased: true });
});

test.each([
  { algorithm: 'gcra' },
  { algorithm: 'constructor' },
  { mode: 'regional' },
  { timeZone: 'UTC' },
  { toString: 1 },
  { per: 'calendar month' },
  { per: { months: 1 } },
  { limit: [10, 100] },
  { warmUp: 5 },
])('a rule with %j is not understood and never leased, and keeps what can be read', (newer) => {
  const spec = { ...known, ...newer };
  const rules = new Rules({
    limits: { whole: { ...spec, overrides: { a: { burst: 5 } } }, part: { ...known, overrides: { a: newer } } },
  });
  expect(understands(spec)).toBe(false);
  for (const limit of [rules.limitFor('whole', ''), rules.limitFor('whole', 'a'), rules.limitFor('part', 'a')]) {
    expect(limit).toMatchObject({ understood: false, leased: false, shadow: true, onFailure: 'deny' });
    expect([limit.limit, limit.perMs, limit.capacity, limit.warmUpMs].every(Number.isFinite)).toBe(true);
  }
  expect(rules.limitFor('part', '').understood).toBe(true);
});

test('an unknown onFailure is read as the default', () => {
  expect(compileLimit('r', { ...known, onFailure: 'queue' })).toMatchObject({ understood: false, onFailure: 'local' });
});
