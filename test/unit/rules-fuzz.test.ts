import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { Rules } from '../../core/rules/rules.js';
import { parseRules } from '../../server/config/parse.js';
import { few, mostly, number, odd, runs, some } from '../rig/arbitraries.js';

test('the rule loader gives rules, or a fault with its line', () => {
  const value = fc.oneof(
    number,
    fc.constantFrom('1s', '1 minute', '50%', 'token-bucket', 'leased', 'a', { toString: 1 }),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const specOf = (base, ...names) =>
    fc
      .dictionary(mostly(fc.constantFrom(...names), odd), value, { maxKeys: 2 })
      .map((extra) => ({ ...base, ...extra }));
  const name = mostly(fc.constantFrom('a', 'b'), odd);
  const limit = specOf(
    { limit: 1, per: '1s' },
    'limit',
    'per',
    'burst',
    'algorithm',
    'mode',
    'overrides',
    'concurrency',
  );
  const breaker = specOf({}, 'failureRate', 'slowCallRate', 'window', 'openFor', 'probes', 'limit', 'retry', 'timeout');
  const file = some({
    limits: fc.dictionary(name, limit, { maxKeys: 2 }),
    breakers: fc.dictionary(name, breaker, { maxKeys: 2 }),
  });
  const marks = [
    '&x ',
    '*x',
    '<<: *x\n',
    '!!set ',
    '!!binary ',
    '? ',
    '- ',
    '[',
    '{',
    '"',
    '\t',
    '\n',
    '---\n',
    '%YAML 1.1\n---\n',
  ];
  let accepted = 0;
  fc.assert(
    fc.property(file, few(fc.tuple(fc.nat(200), fc.constantFrom(...marks))), (document, edits) => {
      const text = edits.reduce((all, [at, mark]) => all.slice(0, at) + mark + all.slice(at), stringify(document));
      try {
        new Rules(parseRules(text, 'f'));
        accepted++;
      } catch (error) {
        expect(error).toMatchObject({ code: 'invalid-rules', message: expect.stringMatching(/^f:\d+: /) });
      }
    }),
    runs(3000),
  );
  expect(accepted).toBeGreaterThan(50);
});
