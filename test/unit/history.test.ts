// History from reports to answers, on a clock and a store of the test's own.
import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { GetHistoryRequest } from '../../proto/gen/weir/v1/history.js';
import { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { parseTime } from '../../server/cli/times.js';
import { LocalHistory } from '../../server/history/local-store.js';
import { HistoryQuery } from '../../server/history/query.js';
import { Recorder } from '../../server/history/recorder.js';
import * as records from '../../server/history/records.js';
import { rangeOf, resolve } from '../../server/history/request.js';
import { HistoryWriter } from '../../server/history/writer.js';
import { sumsOf } from '../../server/stats/counts.js';

const { MINUTE_MS: MINUTE, HOUR_MS: HOUR, DAY_MS: DAY, LONGEST_RETENTION_MS } = records;
const START = Date.UTC(2026, 2, 1, 12);
const log = pino({ level: 'silent' });

function fleet(retentionMs = LONGEST_RETENTION_MS) {
  const clock = { now: START };
  const store = new LocalHistory(undefined, () => clock.now, log);
  const node = (id = 'a') => {
    const recorder = new Recorder();
    const writer = new HistoryWriter(store, id, retentionMs, () => clock.now, log);
    const blank = {
      atMs: 0,
      kind: 'ban',
      action: 'banned',
      rule: '',
      key: '',
      cause: '',
      author: '',
      version: 0,
      id: '',
    };
    return {
      report: (usage) => recorder.usage(Usage.fromPartial({ rule: 'api', ...usage }), clock.now),
      event: (event) => recorder.event({ ...blank, atMs: clock.now, ...event }),
      flush: () => writer.flush(() => recorder.drainTo(writer)),
    };
  };
  const ask = async (given = {}, scope?) => {
    const request = resolve(GetHistoryRequest.fromPartial(given), clock.now + 1);
    return new HistoryQuery(store, request, rangeOf(request, clock.now + 1, retentionMs), clock.now, scope).answer();
  };
  const stored = async (kind) => (await store.read([records.nameOf(kind, START)]))[0];
  return { clock, store, node, ask, stored };
}

test('counts are by the minute for a day, by the hour for a month, and then gone', async () => {
  const { clock, store, node, ask, stored } = fleet();
  const a = node();
  a.report({ allowed: 10, refused: 2400, degraded: 7, keys: [{ key: 'acme', allowed: 10, refused: 2400 }] });
  await a.flush();
  clock.now += 20 * MINUTE;
  const recent = await ask();
  expect(recent.stepMs).toBe(MINUTE);
  expect(recent.sinceMs + recent.total.refused.indexOf(2400) * MINUTE).toBe(START);
  expect(sumsOf(recent.rules[0])).toEqual({ allowed: 10, refused: 2400, degraded: 7, shadowed: 0 });
  expect((await ask({ sinceMs: -10 * MINUTE })).mostRefusedKeys).toEqual([]);

  clock.now = START + 30 * DAY;
  await store.save();
  expect(await stored(records.MINUTE_COUNTS)).toBeUndefined();
  const old = await ask({ sinceMs: START + MINUTE, untilMs: START + 2 * MINUTE });
  expect(old).toMatchObject({ sinceMs: START, stepMs: HOUR, total: { refused: [2400] } });
  expect(old.mostRefusedKeys).toEqual([
    { rule: 'api', key: 'acme', allowed: 10, refused: 2400, shadowed: 0, missed: 0 },
  ]);

  clock.now += 2 * DAY;
  await store.save();
  for (const kind of records.KINDS) expect(await stored(kind)).toBeUndefined();
});

test('a late report counts when it happened, and a request under two limits once in the total', async () => {
  const { node, ask } = fleet();
  const a = node();
  a.report({ allowed: 301, ageMs: MINUTE, spanMs: 3 * MINUTE });
  a.report({ rule: 'other', allowed: 5, duplicates: { allowed: 5 } });
  await a.flush();
  expect((await ask({ sinceMs: START - 4 * MINUTE })).total.allowed).toEqual([100, 101, 100, 0, 0]);
  expect((await ask({ rule: 'other' })).total.allowed.at(-1)).toBe(5);
});

test('heavy keys are within 5% among 100,000 others, also one that comes late and by small steps', async () => {
  const { clock, node, ask } = fleet();
  const nodes = ['a', 'b', 'c'].map(node);
  const truth = new Map<string, number>();
  let seed = 1;
  for (let turn = 0; turn < 90; turn++, clock.now += 39_000) {
    const counts = new Map(turn >= 45 ? [['late', 100]] : []);
    for (let i = 0; i < 3000; i++) {
      seed = (seed * 48_271) % 2_147_483_647;
      const key = `key-${Math.floor(100_000 ** (seed / 2_147_483_647))}`;
      counts.set(key, (counts.get(key) ?? 0) + 1);
    }
    for (const [key, count] of counts) truth.set(key, (truth.get(key) ?? 0) + count);
    nodes[turn % 3].report({ refused: 3100, keys: [...counts].map(([key, refused]) => ({ key, refused })) });
    await nodes[turn % 3].flush();
  }
  clock.now = START + HOUR;
  const heaviest = [...truth].sort((a, b) => b[1] - a[1]).slice(0, 30);
  expect(heaviest.map(([key]) => key)).toContain('late');
  // From the hour's record, and from those of its minutes.
  for (const untilMs of [START + HOUR, START + 59 * MINUTE]) {
    const { mostRefusedKeys } = await ask({ sinceMs: START, untilMs, keys: 500 });
    for (const { key, refused, missed } of mostRefusedKeys) {
      expect(refused).toBeLessThanOrEqual(truth.get(key));
      expect(refused + missed).toBeGreaterThanOrEqual(truth.get(key));
    }
    for (const [key, count] of heaviest)
      expect(mostRefusedKeys.find((each) => each.key === key).refused).toBeGreaterThan(0.95 * count);
  }
});

test("a range with more keys than an answer gathers keeps a quiet rule's steady key whole", async () => {
  const { clock, node, ask } = fleet();
  const a = node();
  for (let minute = 0; minute < 20; minute++, clock.now += MINUTE) {
    for (let rule = 0; rule < 6; rule++) {
      const keys = Array.from({ length: 200 }, (_, i) => ({ key: `${minute}-${i}`, refused: 5 }));
      a.report({ rule: `busy${rule}`, refused: 1000, keys });
    }
    a.report({ refused: 2, keys: [{ key: 'acme', refused: 2 }] });
    await a.flush();
  }
  const { mostRefusedKeys } = await ask({ sinceMs: START, untilMs: START + 19 * MINUTE });
  expect(mostRefusedKeys[0]).toMatchObject({ key: 'acme', refused: 38, missed: 0 });
});

test('a key that a sample saw once is not listed', async () => {
  const { node, ask } = fleet();
  const a = node();
  for (let i = 0; i < 60; i++) a.report({ allowed: 1000, allowedKeys: ['heavy', `light-${i}`] });
  await a.flush();
  expect((await ask()).busiestKeys).toMatchObject([{ key: 'heavy', allowed: 30_000 }]);
});

test('a flood of rules, long keys and bans fits the stated sizes, and hides nothing that matters more', async () => {
  const { node, ask, stored } = fleet();
  const a = node();
  for (let i = 0; i < 3000; i++) {
    const key = `${'\u0001é'.repeat(400)}${i}`;
    a.report({ rule: `rule-${i}`, allowed: 1e6, keys: [{ key, allowed: 1e6 }] });
    a.event({ rule: 'login', key: `10.0.0.${i}` });
  }
  a.report({ refused: 3, keys: [{ key: 'acme', refused: 3 }] });
  a.event({ rule: 'login', action: 'lifted', author: 'ops' });
  await a.flush();
  for (const kind of records.KINDS) {
    const { summary } = records.decode<records.SummaryRecord>(await stored(kind));
    expect(Buffer.byteLength(JSON.stringify(summary)), kind.name).toBeLessThan(kind.bytes + 100);
  }
  const history = await ask({ rules: 200 });
  expect(sumsOf(history.total)).toMatchObject({ allowed: 3e9, refused: 3 });
  expect(history.rules.map((series) => Math.max(...Object.values(sumsOf(series))))).toEqual([
    3,
    ...Array(199).fill(1e6),
  ]);
  expect(history.mostRefusedKeys).toMatchObject([{ key: 'acme', refused: 3 }]);
  expect(history.eventCount + history.eventsLeftOut).toBe(3001);
  expect((await ask({ search: 'OPS' })).events).toMatchObject([{ action: 'lifted' }]);
});

test.each(['before', 'after'])('a write that fails %s it is made counts once', async (when) => {
  const { store, node, ask } = fleet();
  const [a, b] = ['a', 'b'].map(node);
  const write = store.write.bind(store);
  const failing = vi.spyOn(store, 'write').mockImplementation(async (...given) => {
    if (when === 'after') await write(...given);
    throw new Error('no answer');
  });
  for (let i = 0; i < 3; i++) {
    a.report({ refused: 1, keys: [{ key: 'k', refused: 1 }] });
    expect(await a.flush()).toBe(false);
  }
  failing.mockRestore();
  b.report({ refused: 10, keys: [{ key: 'k', refused: 10 }] });
  expect([await b.flush(), await a.flush()]).toEqual([true, true]);
  for (const sinceMs of [START, START - 2 * DAY]) {
    const { total, mostRefusedKeys } = await ask({ sinceMs });
    expect([sumsOf(total).refused, mostRefusedKeys[0].refused]).toEqual([13, 13]);
  }
});

test('a key never has more than its rule, though writes go on during the answer', async () => {
  const { node, ask } = fleet();
  const a = node();
  const refuse = () => {
    a.report({ refused: 1, keys: [{ key: 'k', refused: 1 }] });
    return a.flush();
  };
  await refuse();
  let answered = false;
  const writing = (async () => {
    while (!answered) await refuse().then(() => nextTurn());
  })();
  const { rules, mostRefusedKeys } = await ask();
  answered = true;
  await writing;
  expect(mostRefusedKeys[0].refused).toBeLessThanOrEqual(sumsOf(rules[0]).refused);
});

test('after a long outage, the hours have what the minutes have dropped', async () => {
  const { clock, store, node, ask } = fleet();
  const a = node();
  const down = vi.spyOn(store, 'read').mockRejectedValue(new Error('down'));
  for (let hour = 0; hour < 6; hour++) {
    clock.now += HOUR;
    a.report({ allowed: 1 });
    await a.flush();
  }
  down.mockRestore();
  await a.flush();
  expect(sumsOf((await ask({ sinceMs: -DAY })).total).allowed).toBe(4);
  expect(sumsOf((await ask({ sinceMs: -2 * DAY })).total).allowed).toBe(6);
});

test('pages give each event once, though more come meanwhile and two nodes saw one', async () => {
  const { clock, node, ask } = fleet();
  const [a, b] = ['a', 'b'].map(node);
  for (let i = 0; i < 25; i++) a.event({ key: `${i}`, atMs: START - 1 - Math.floor(i / 10) * 20 * MINUTE });
  a.event({ kind: 'node', id: 'x', key: 'lost', atMs: START - 1 });
  b.event({ kind: 'node', id: 'x', key: 'lost' });
  await a.flush();
  await b.flush();
  const { marks, eventCount } = await ask();
  expect([eventCount, marks.map(({ count }) => count)]).toEqual([26, [1, 10, 10, 5]]);
  const keys = [];
  let pageToken = '';
  do {
    const page = await ask({ events: 4, pageToken });
    keys.push(...page.events.map(({ key }) => key));
    pageToken = page.nextPageToken;
    clock.now++;
    a.event({ key: 'newer' });
    await a.flush();
  } while (pageToken);
  expect(keys.sort()).toEqual([...Array.from({ length: 25 }, (_, i) => `${i}`), 'lost'].sort());
});

test.each([
  [{ sinceMs: START + DAY }, /must begin before now/],
  [{ sinceMs: -1, untilMs: -2 }, /before it ends/],
  [{ untilMs: Number.NaN }, /until_ms must be a time/],
  [{ keys: 501 }, /keys must be a whole number up to 500/],
  [{ kinds: ['bans'] }, /one of breaker, ban/],
  [{ pageToken: 'x' }, /page_token/],
  [{ search: 'x'.repeat(2000) }, /search has 2000 characters/],
])('a bad request is refused: %#', async (request, message) => {
  await expect(fleet().ask(request)).rejects.toThrow(message);
});

test('format 1 is read whole, and a newer format is left as it is', async () => {
  const { store, node, ask, stored } = fleet();
  const fixture = JSON.parse(readFileSync('test/fixtures/history-1.json', 'utf8'));
  for (const [name, value] of Object.entries<string>(fixture))
    await store.write(name, Buffer.from(value, 'base64'), DAY);
  for (const sinceMs of [START, START - 2 * DAY]) {
    const { rules, total, mostShadowedKeys, events } = await ask({ sinceMs });
    expect(sumsOf(rules[0])).toEqual({ allowed: 9, refused: 4, degraded: 3, shadowed: 2 });
    expect(sumsOf(total).allowed).toBe(8);
    expect(mostShadowedKeys).toEqual([{ rule: 'api', key: 'acme', allowed: 9, refused: 4, shadowed: 2, missed: 0 }]);
    expect(events).toMatchObject([{ atMs: START, kind: 'rule', rule: 'api', cause: 'why', author: 'ops', version: 2 }]);
  }
  const newer = Buffer.from([2, 1, 2, 3]);
  await store.write(records.nameOf(records.HOUR_COUNTS, START), newer, DAY);
  const a = node('new');
  a.report({ allowed: 1 });
  await a.flush();
  expect(await stored(records.HOUR_COUNTS)).toEqual(newer);
  expect(sumsOf((await ask()).rules[0]).allowed).toBe(10);
});

describe('times as people type them', () => {
  const now = Date.parse('2026-03-29T14:30:00+02:00');
  const inBerlin = (text, after?) => {
    vi.stubEnv('TZ', 'Europe/Berlin');
    onTestFinished(() => void vi.unstubAllEnvs());
    return parseTime(text, '--since', now, after);
  };

  test.each([
    ['1h', -HOUR],
    ['1H30M', -90 * MINUTE],
    [' 20 minutes ago', -20 * MINUTE],
    ['now-2d', -2 * DAY],
    ['Now', 0],
    ['14:05', '2026-03-29T12:05Z'],
    ['3 PM', '2026-03-28T14:00Z'],
    ['12am', '2026-03-28T23:00Z'],
    ['12:05 UTC', '2026-03-29T12:05Z'],
    ['yesterday at 9:15am', '2026-03-28T08:15Z'],
    ['today', '2026-03-28T23:00Z'],
    ['2026-03-01', '2026-02-28T23:00Z'],
    ['2026-03-01 08:00:30', '2026-03-01T07:00:30Z'],
    ['2026-03-01T08:00:00.000Z', '2026-03-01T08:00Z'],
    ['2026-03-01T08:00-05:30', '2026-03-01T13:30Z'],
    ['1772352000', '2026-03-01T08:00Z'],
  ])('%s', (text, time) => expect(inBerlin(text)).toBe(typeof time === 'string' ? Date.parse(time) : time));

  test('an end that is a time of day comes after the start', () => {
    expect(inBerlin('15:00', inBerlin('14:00'))).toBe(Date.parse('2026-03-29T13:00Z'));
    expect(inBerlin('1:00', inBerlin('23:00'))).toBe(Date.parse('2026-03-29T00:00Z'));
  });

  test.each(['', '5', 'soon', '25:00', '2026-02-30', '03/01/2026'])('%j is refused', (text) => {
    expect(() => inBerlin(text)).toThrow(/--since takes a time such as/);
  });
});
