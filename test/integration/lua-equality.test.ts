import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { afterAll, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { BACKDATE, CHARGE, DRAW, PEEK, RAISE, SETTLE, step } from '../../core/limits/step.js';
import { ScriptCall } from '../../server/store/redis/script-call.js';
import { startRedis } from '../rig/servers.js';
import { ManualStoreClock, memoryStore, redisStore } from '../rig/stores.js';

const clock = new ManualStoreClock();
const memory = memoryStore(clock);
const server = await startRedis();
const redis = await redisStore(server.url, clock);
let runs = 0;

afterAll(async () => {
  memory.close();
  redis.close();
  await server.stop();
});

const spec = fc.record({
  algorithm: fc.constantFrom(...ALGORITHMS),
  limit: fc.constantFrom(0, 1, 3, 7, 10, 10, 100, 1e12),
  per: fc.constantFrom('7ms', '250ms', '1s', '1s', '1m', '30d'),
  burst: fc.constantFrom(undefined, 1, 5, 50),
  warmUp: fc.constantFrom(undefined, undefined, undefined, '700ms', '5s'),
  shadow: fc.constantFrom(false, false, false, true),
  varies: fc.boolean(),
});

const move = fc.record({
  rule: fc.nat(1),
  key: fc.constantFrom('a', 'a', 'b'),
  kind: fc.constantFrom('charge', 'charge', 'charge', 'peek', 'draw', 'up', 'down', 'down', 'late', 'raise', 'undo'),
  cost: fc.constantFrom(0, 1, 1, 1, 2, 3, 8, 60, 1e12),
  bound: fc.constantFrom(0, 2, 300, Number.POSITIVE_INFINITY),
  /** For a refund: how many batches ago the charge was. */
  ago: fc.nat(4),
  joined: fc.constantFrom(false, false, true),
});

const rarely = (arbitrary, weight) => fc.oneof({ arbitrary: fc.constant(undefined), weight }, { arbitrary, weight: 1 });

function toStep({ rule, key, kind, cost, bound, ago, joined }, limits, times) {
  const make = (operation, amount, until) => step(limits[rule], key, operation, amount, until, joined);
  if (kind === 'down') return make(SETTLE, -cost, times.at(-1 - (ago % times.length)));
  const ageMs = Math.max(0, times.at(-1) - times.at(-1 - (ago % times.length))) + (bound === 2 ? 0.4 : 0);
  if (kind === 'late' || kind === 'undo') return make(BACKDATE, kind === 'late' ? cost : -cost, ageMs);
  if (kind === 'raise') return make(RAISE, cost, ageMs);
  if (kind === 'up') return make(SETTLE, cost, 0);
  return make({ charge: CHARGE, peek: PEEK, draw: DRAW }[kind], cost, bound);
}

const compile = (rule, { anchor, varies, ...given }) => compileLimit(rule, given, { anchor, varies });

/** Plays the batches in both stores. Verdicts must agree to the last bit. */
async function play(specs, batches) {
  const run = runs++;
  const limits = specs.map((given, i) => compile(`r${run}-${i}`, given));
  const times = [];
  const answers = [];
  clock.elapsed = 0;
  for (const { gapMs, moves } of batches) {
    clock.elapsed += gapMs;
    times.push(clock.now());
    const steps = moves.map((m, i) => {
      // One request sees one version of the rules.
      if (m.change && !moves[i - 1]?.joined) limits[0] = compile(limits[0].rule, m.change);
      return toStep(m, limits, times);
    });
    answers.push(Promise.all([redis.apply(steps), memory.apply(steps)]));
  }
  for (const [i, [lua, typescript]] of (await Promise.all(answers)).entries()) {
    expect(lua, `batch ${i}`).toEqual(typescript);
  }
}

test('Lua and TypeScript give the same verdicts on random batches, while a rule changes', async () => {
  const batch = fc.record({
    gapMs: fc.oneof(
      fc.constantFrom(0, 0.001, 1, 7, 250, 1000, 60_000, -40),
      fc.nat(300_000).map((micros) => micros / 1000),
    ),
    moves: fc.array(
      fc.tuple(move, rarely(spec, 20)).map(([m, change]) => ({ ...m, change })),
      { minLength: 1, maxLength: 12, size: 'max' },
    ),
  });
  const batches = fc.array(batch, { minLength: 1, maxLength: 30, size: 'max' });
  await fc.assert(fc.asyncProperty(fc.tuple(spec, spec), batches, play), { seed: 1, numRuns: 600 });
});

test.each([
  ['sliding-log', 1, 900],
  ['sliding-window', 9, 100],
  ['sliding-window', 100, 12],
])('they agree on a %s with a call every %i ms, also when its rule changes', async (algorithm, everyMs, calls) => {
  const rule = { algorithm, limit: 1500, per: '1s' };
  const one = { rule: 0, key: 'a', kind: 'charge', cost: 1, bound: 0, ago: 0, joined: false };
  const filling = Array.from({ length: calls }, () => ({ gapMs: everyMs, moves: [one] }));
  const change = fc.record({
    algorithm: fc.constantFrom(...ALGORITHMS),
    limit: fc.constantFrom(1500, 1500, 10),
    per: fc.constantFrom('1s', '1s', '400ms', '3s'),
  });
  const batch = fc.record({
    gapMs: fc.constantFrom(0, 0.5, 1, 3, 9, 40, 270),
    moves: fc.array(
      fc
        .tuple(move, fc.constantFrom(1, 1, 2, 700, 1400), fc.nat(calls), rarely(change, 40))
        .map(([m, cost, ago, change]) => ({ ...m, rule: 0, key: 'a', cost, ago, change })),
      { minLength: 1, maxLength: 5 },
    ),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(batch, { maxLength: 60, size: 'max' }), (rest) => play([rule], [...filling, ...rest])),
    { seed: 2, numRuns: 20 * Math.sqrt(everyMs), endOnFailure: true },
  );
});

test('they agree on batches of thousands of steps, with rows of distinct keys between shared ones', async () => {
  const row = fc
    .tuple(move, fc.nat(1500), fc.nat(3000))
    .map(([m, length, first]) =>
      Array.from({ length }, (_, i) => ({ ...m, key: `${first + i}`, joined: m.joined && i % 64 < 3 })),
    );
  const batch = fc.record({
    gapMs: fc.constantFrom(0, 1, 250),
    moves: fc.array(row, { minLength: 1, maxLength: 2 }).map((rows) => rows.flat()),
  });
  const batches = fc.array(batch, { minLength: 3, maxLength: 3 });
  await fc.assert(fc.asyncProperty(fc.tuple(spec, spec), batches, play), { seed: 3, numRuns: 12, endOnFailure: true });
});

test('they agree when a rule changes between the steps of one batch', async () => {
  const specs = fc.array(spec, { minLength: 2, maxLength: 6 });
  const agree = async (given) => {
    const rule = `r${runs++}`;
    const steps = given.map((each) => step(compileLimit(rule, each), 'a', CHARGE, 1));
    for (const _ of [1, 2]) expect(await redis.apply(steps)).toEqual(await memory.apply(steps));
  };
  const charging = specs.map((all) => all.map((each) => ({ ...each, limit: 100, per: '1s' })));
  await fc.assert(fc.asyncProperty(charging, agree), { seed: 4, numRuns: 200 });
});

test('they agree on two refunds in one request, where a log has become a window whose entries share a slot', async () => {
  const rule = { algorithm: 'sliding-log', limit: 10, per: '1m' };
  const one = { rule: 0, key: 'a', kind: 'charge', cost: 1, bound: 0, ago: 0, joined: false };
  const refund = { ...one, kind: 'down', ago: 3 };
  const change = { ...rule, algorithm: 'sliding-window' };
  const batches = [[one], [one], [one], [{ ...refund, change, joined: true }, refund]];
  await play(
    [rule],
    batches.map((moves, i) => ({ gapMs: i < 2 ? 1 : 1000, moves })),
  );
});

test('an error in the script names its file and line', async () => {
  const connection = new Redis(server.url);
  const call = new ScriptCall(['key'], Buffer.from('too short'), true);
  connection.sendCommand(call);
  const error = await call.promise.catch((refusal) => refusal);
  connection.disconnect();
  const [, line] = /lua\/input\.lua:(\d+)/.exec(error.message);
  expect(readFileSync('lua/input.lua', 'utf8').split('\n')[line - 1]).toContain('unpack_bytes(');
});

test('they agree on calendar quotas, while anchors, plans and rules change', async () => {
  const HOUR = 3_600_000;
  const quota = fc.record({
    resets: fc.constantFrom('daily', 'weekly', 'weekly', 'weekly', 'monthly'),
    timeZone: fc.constantFrom(undefined, undefined, 'America/Havana'),
    anchor: fc.constantFrom(undefined, undefined, '2026-03-31', '2026-01-17'),
    limit: fc.constantFrom(0, 7, 10, 100),
    notifyAt: fc.constantFrom(undefined, ['30%', '80%', '100%']),
    shadow: fc.constantFrom(false, false, false, true),
  });
  const batch = fc.record({
    gapMs: fc.constantFrom(0, 1, -40, HOUR, 16 * HOUR, 24 * HOUR, 100 * HOUR, 400 * HOUR),
    moves: fc.array(
      fc
        .tuple(move, rarely(quota, 6), rarely(spec, 40))
        .map(([m, change, other]) => ({ ...m, change: change ?? other })),
      { minLength: 1, maxLength: 8, size: 'max' },
    ),
  });
  const batches = fc.array(batch, { minLength: 1, maxLength: 30, size: 'max' });
  await fc.assert(fc.asyncProperty(fc.tuple(quota, quota), batches, play), { seed: 1, numRuns: 400 });
});
