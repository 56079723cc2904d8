import { describe, expect, test } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { afterEdit, overFile } from '../../server/config/edits.js';
import { changesBetween, digest, inDetail, summary } from '../../server/config/layer.js';
import { checkOverrides, contextOf } from '../../server/config/override-edits.js';

const priorities = { paid: '90%', batch: '10%' };
const reversed = { batch: '10%', paid: '90%' };
const rate = { limit: 5, per: '1s' };
const api = (fields) => ({ limits: { api: { ...rate, ...fields } } });

describe('the order of priorities', () => {
  test.each([
    ['limits.api.priorities', (order) => api({ priorities: order })],
    ['limits.api.plans.pro.priorities', (order) => api({ plans: { pro: { priorities: order } } })],
    ['limits.api.overrides.k.priorities', (order) => api({ overrides: { k: { priorities: order } } })],
  ])('is a change of %s', (path, rules) => {
    const changes = changesBetween(rules(priorities), rules(reversed));
    expect(changes.flatMap(inDetail).map(({ id }) => id)).toEqual([path]);
    expect(summary(changes)).toBe(`changed ${path}`);
    expect(digest(changes[0]!.before)).not.toBe(digest(changes[0]!.after));
  });

  test('is the only order that counts', () => {
    const before = { limits: { priorities: { ...rate, overrides: { priorities: rate } } } };
    const after = { limits: { priorities: { overrides: { priorities: { per: '1s', limit: 5 } }, ...rate } } };
    expect(changesBetween(before, after)).toEqual([]);
    expect(digest(before)).toBe(digest(after));
  });

  test('from a new file applies under an edited override', () => {
    const [filed, edited] = [api({ priorities }), api({ priorities, overrides: { k: { limit: 1 } } })];
    const old = afterEdit({ rules: filed, edits: {}, originals: {} }, edited, changesBetween(filed, edited));
    const rule = overFile(api({ priorities: reversed }), old, () => []).rules.limits!.api!;
    expect([Object.keys(rule.priorities!), rule.overrides]).toEqual([['batch', 'paid'], { k: { limit: 1 } }]);
  });
});

test.each(
  [
    'paid: 90 %, batch: 10 %',
    'paid=90;batch=10;',
    '{ paid: 90%, batch: 10% }',
    'paid 90%\r\nbatch 0.1',
    [[{ paid: '90%' }, { batch: 10 }]],
  ].map((typed) => [Array.isArray(typed) ? typed[0] : typed]),
)('priorities may be typed as %j', (typed) => {
  const { limits } = checkRules(api({ priorities: typed }));
  expect(Object.entries(limits!.api!.priorities!)).toEqual(Object.entries(priorities));
});

const site = (policy, fields = { priorities }, rest = {}) => ({ ...api(fields), policies: { site: policy }, ...rest });
const limits = [{ rule: 'api' }];

test.each([
  [api({ priorities: 'paid: 50%, Paid: 40%' }), 'names "Paid" twice'],
  [api({ priorities: ['paid', 'batch'] }), 'priorities.paid is missing; give a percentage'],
  [api({ priorities: 'paid: 12,5%' }), 'not "12,5%"'],
  [api({ priorities, lockout: '1m' }), 'api.priorities cannot go with lockout'],
  [api({ priorities, mode: 'optimistic' }), 'api.priorities cannot go with mode: optimistic'],
  [api({ priorities, plans: { pro: { lockout: '1m' } } }), 'pro.lockout cannot go with priorities'],
  [api({ lockout: '1m', overrides: { k: { priorities } } }), 'k.priorities cannot go with lockout'],
  [api({ plans: { pro: { priorities } }, overrides: { k: { mode: 'optimistic' } } }), 'k.mode optimistic cannot go'],
  [{ system: { priorities } }, 'system.priorities must be a list of names'],
  [{ breakers: { db: { maxPause: '1m' } } }, 'maxPause needs limit'],
  [site({ priority: 'gold', limits }), 'site.priority "gold" is unknown; api has the priorities paid, batch'],
  [site({ priority: 'paid', limits }, {}), 'neither its rules nor system have priorities'],
  [site({ limits: [{ rule: 'api', priority: 'paid' }] }, {}), '0.priority "paid" is unknown; api has no priorities'],
  [
    site({ priority: 'paid', limits }, { priorities }, { system: { priorities: 'a, b' } }),
    'system has the priorities a, b',
  ],
  [site({ tenant: 'ip', limits }), 'trustedProxies is missing'],
  [site({ tenant: 'user', limits: [...limits, { rule: 'api', tenant: 'apiKey' }] }), 'tenant differs from another use'],
])('a fault is named: %#', (rules, message) => {
  expect(() => checkRules(rules)).toThrow(message);
});

test('priorities go with shadow, and on an exact plan of an optimistic rule', () => {
  const rules = api({ shadow: true, mode: 'optimistic', plans: { pro: { mode: 'exact', priorities } } });
  expect(checkRules(rules)).toEqual(rules);
});

test("an override is checked against a policy's priority, also one that only system heeds", () => {
  const context = contextOf(
    checkRules(site({ priority: 'paid', limits }, {}, { system: { priorities: ['paid'] } })),
    'api',
  );
  expect(checkOverrides(context, 'api', [['k', { limit: 1 }]])).toEqual([['k', '{"limit":1}']]);
  expect(() => checkOverrides(context, 'api', [['k', { priorities: 'a: 5%' }]])).toThrow('the override "k" of api has');
});
