// The state machine and its trip rules, on a virtual clock.
import { describe, expect, test } from 'vitest';
import { admit } from '../../core/breakers/admission.js';
import { Breaker } from '../../core/breakers/breaker.js';
import { compileBreaker } from '../../core/breakers/rule.js';
import { CLOSED, openUntil, supersedes } from '../../core/breakers/state.js';
import { parseRules } from '../../server/config/parse.js';

const breakerOf = (spec) => new Breaker(compileBreaker('b', spec));

/** One letter a call: `.` a success, `x` a failure, `s` a slow success. */
function call(breaker, now, calls, client = 'a') {
  for (const [i, letter] of [...calls].entries()) {
    const failures = Number(letter === 'x');
    const outcomes = { successes: 1 - failures, failures, slow: Number(letter === 's'), successAgeMs: 0 };
    breaker.record(client, outcomes, now + i / 100);
    breaker.review(now + i / 100);
  }
  breaker.review(now + calls.length / 100);
  return breaker.state.name === 'open' ? breaker.state.cause : breaker.state.name;
}

/** Each step is `time client calls`. The breaker stays closed until the last, and then ends as given. */
function timeline(spec, steps, end) {
  const breaker = breakerOf(spec);
  const states = steps.split(', ').map((step) => {
    const [time, client, calls = ''] = step.split(' ');
    return call(breaker, Number(time), calls, client);
  });
  expect(states).toEqual([...states.slice(1).map(() => 'closed'), end]);
}

const rate = { failureRate: '50%', minCalls: 4, window: '10s' };
const lastFour = { failureRate: '50%', window: '4 calls' };
const slow = { slowCallRate: '50%', slowCall: '1s', minCalls: 4 };
const run = { consecutiveFailures: 3 };

test.each([
  ['a rate waits for minCalls', rate, '0 a xxx, 1 a x', 'failure-rate'],
  ['a success can complete minCalls', rate, '0 a xxx, 1 a .', 'failure-rate'],
  ['a rate trips at its threshold', rate, '0 a ...xx, 1 a x', 'failure-rate'],
  ['old failures leave a time window', rate, '0 a xxx, 10001 a x...', 'closed'],
  ['failures stay for the window', rate, '0 a xxx, 9400 a x', 'failure-rate'],
  ['old successes leave it too', rate, '0 a ........, 9000 a xxx, 10001 a x', 'failure-rate'],
  ['the default is half of 20 calls', {}, `0 a ${'.x'.repeat(9)}., 1 a x`, 'failure-rate'],
  ['the last N calls push older ones out', lastFour, '0 a x...x...x, 1 a x', 'failure-rate'],
  ['the last N calls ignore time', lastFour, '0 a ..x, 500000 a x', 'failure-rate'],
  ['slow calls', slow, '0 a ..s, 1 a s', 'slow-call-rate'],
  ['failures are not slow calls', slow, '0 a xxxxxx', 'closed'],
  ['a count ignores successes', { failures: 3 }, '0 a x......x......, 1 a x', 'failures'],
  ['a count has a window', { failures: 3 }, '0 a xx, 10001 a xx', 'closed'],
  ['a success ends a run', run, '0 a xx.xx.xx, 1 a x', 'consecutive-failures'],
  ['a run has no window', run, '0 a xx, 60000 a x', 'consecutive-failures'],
  ['a run spans clients', run, '0 a xx, 1 b x', 'consecutive-failures'],
  ["another client's success ends a run", run, '0 a xx, 1 b ., 2 a xx', 'closed'],
  ['any one rule trips', { ...rate, ...run, minCalls: 99 }, '0 a xxx', 'consecutive-failures'],
  ['of two clients, one can trip', rate, '0 a ., 1 b xxx', 'failure-rate'],
  ['clients long silent do not count', rate, '0 a ., 0 b ., 11000 c xxxx', 'failure-rate'],
  ['a success in flight ends a common run', run, '0 a xx.xx., 1 b xx, 2 a x, 90 b ., 400 a', 'closed'],
  ['else that run trips a little later', run, '0 a xx.xx., 1 b xx, 2 a x, 400 a', 'consecutive-failures'],
])('%s', (_, spec, steps, end) => timeline(spec, steps, end));

test.each([
  ['failure-rate', rate, 'x', 2],
  ['failure-rate', lastFour, 'x', 2],
  ['slow-call-rate', slow, 's', 2],
  ['failures', { failures: 3 }, 'x', 3],
  ['consecutive-failures', run, 'x', 3],
])('%s must hold without the worst of three clients: %o', (cause, spec, bad, more) => {
  timeline(spec, `0 a ., 1 b ., 2 sick ${bad.repeat(50)}, 500 a ${bad.repeat(more - 1)}, 501 b ${bad}`, cause);
});

test.each([0, 20])('a flood of failures is a run, also after %i scattered ones', (scattered) => {
  const breaker = breakerOf({ consecutiveFailures: 5 });
  for (const client of 'abc') call(breaker, 0, `.${'x.'.repeat(scattered)}`, client);
  let now = 10;
  for (; now < 5000 && breaker.state.name === 'closed'; now += 10) {
    for (const client of 'abc') breaker.record(client, { successes: 0, failures: 9, slow: 0, successAgeMs: 0 }, now);
    breaker.review(now);
  }
  expect(now).toBeLessThanOrEqual(scattered === 0 ? 20 : 200);
});

describe('recovery', () => {
  function halfOpen(spec, clients = 'a') {
    const breaker = breakerOf({ failures: 1, openFor: '1s', ...spec });
    call(breaker, 0, 'x');
    for (const client of clients) breaker.window.hearFrom(client, 0, 1000);
    breaker.review(1000);
    return breaker;
  }
  const end = (breaker, probe, outcome, now, client = 'a') =>
    breaker.endProbe(probe, breaker.state.since, client, outcome, now);

  test('six failures at a threshold of five are one trip, and the open time runs from the fifth', () => {
    const breaker = breakerOf({ failures: 5, openFor: '1s' });
    call(breaker, 0, 'xxxxx');
    call(breaker, 500, 'x');
    expect(breaker.state).toMatchObject({ name: 'open', trips: 1 });
    expect(admit(breaker.state, breaker.rule, 600.5, 0)).toMatchObject({ allowed: false, retryAfterMs: 400 });
    expect([call(breaker, 999, ''), call(breaker, 1001, '')]).toEqual(['failures', 'half-open']);
  });

  test.each([
    ['100%', '...', 'closed'],
    ['100%', '.x', 'open'],
    ['60%', 'x..', 'closed'],
    ['60%', '..', 'closed'],
    ['60%', 'x.x', 'open'],
    ['1%', 'xx.', 'closed'],
  ])('with %s of three probes needed, %s leaves it %s', (probeSuccessRate, results, last) => {
    const breaker = halfOpen({ probes: 3, probeSuccessRate });
    expect(['0', '1', '2', '3'].map((probe) => breaker.startProbe(probe, 'a', 1000))).toEqual([
      true,
      true,
      true,
      false,
    ]);
    for (const [i, result] of [...results].entries()) {
      expect(breaker.state.name).toBe('half-open');
      expect(breaker.startProbe('more', 'a', 1001)).toBe(false);
      end(breaker, `${i}`, result === 'x' ? 'failure' : 'success', 1001);
    }
    expect(breaker.state.name).toBe(last);
  });

  test('a repeated or stale result is not counted, and an ignored one frees its place', () => {
    const breaker = halfOpen({ probes: 2 });
    for (const probe of 'pq') breaker.startProbe(probe, 'a', 1000);
    expect([end(breaker, 'p', 'success', 1001), end(breaker, 'p', 'success', 1002)]).toEqual([true, false]);
    expect(breaker.endProbe('q', 5, 'a', 'failure', 1003)).toBe(false);
    end(breaker, 'q', 'ignored', 1004);
    expect(breaker.startProbe('r', 'a', 1005)).toBe(true);
    expect(breaker.state).toMatchObject({ name: 'half-open', passed: 1, failed: 0 });
  });

  test('a probe expires, and the next goes to another client if there is one', () => {
    const breaker = halfOpen({ probeTimeout: '1s' }, 'abc');
    const asks = [
      ['a', 1000],
      ['b', 1999],
      ['a', 2000],
      ['b', 2000],
      ['b', 9000],
    ] as const;
    expect(asks.map(([who, now], i) => breaker.startProbe(`${i}`, who, now))).toEqual([true, false, false, true, true]);
  });

  test('a client whose probe failed stands back', () => {
    const breaker = halfOpen({}, 'abc');
    end(breaker, 'p', 'failure', 1000);
    breaker.review(2001);
    expect([breaker.startProbe('q', 'a', 2001), breaker.startProbe('q', 'b', 2001)]).toEqual([false, true]);
  });

  test('the open time doubles up to its most, and starts anew after a recovery', () => {
    const breaker = halfOpen({ maxOpenFor: '5s' });
    const openMs = () => Math.round(openUntil(breaker.state, breaker.rule) - breaker.state.since);
    const times = [1, 2, 3, 4].map((i) => {
      end(breaker, 'p', 'failure', i * 10_000);
      const ms = openMs();
      breaker.review(i * 10_000 + ms);
      return ms;
    });
    expect(times).toEqual([2000, 4000, 5000, 5000]);
    end(breaker, 'p', 'success', 50_000);
    call(breaker, 50_001, 'x');
    expect(openMs()).toBe(1000);
  });

  test('traffic ramps from a tenth, and a trip on the ramp is a failed recovery', () => {
    const breaker = halfOpen({ rampUp: '10s' });
    end(breaker, 'p', 'success', 2000);
    const chances = Array.from({ length: 100 }, (_, i) => (i + 0.5) / 100);
    const passed = (now) => chances.filter((c) => admit(breaker.state, breaker.rule, now, c) === 'pass').length;
    expect([2000, 7000, 12_000].map(passed)).toEqual([10, 55, 100]);
    call(breaker, 3000, 'x');
    expect(breaker.state).toMatchObject({ name: 'open', trips: 2 });
  });

  test("the window outlives a closed state's record", () => {
    const breaker = breakerOf({ failures: 2, window: '5m' });
    breaker.adopt({ name: 'closed', since: 0, trips: 1 });
    call(breaker, 1, 'x');
    breaker.adopt(CLOSED);
    expect(call(breaker, 70_000, 'x')).toBe('failures');
  });

  test('two owners that end the open time at different moments start the same period', () => {
    const states = [1001, 1007].map((now) => {
      const breaker = breakerOf({ failures: 1, openFor: '1s' });
      call(breaker, 0, 'x');
      breaker.review(now);
      return breaker.state;
    });
    expect(states[0]).toEqual({ ...states[1], name: 'half-open' });
  });

  test('a transition supersedes the state before it, also on a clock that is behind', () => {
    const breaker = halfOpen({});
    const before = breaker.state;
    end(breaker, 'p', 'success', 5);
    expect([supersedes(breaker.state, before), supersedes(before, breaker.state)]).toEqual([true, false]);
  });
});

describe('in a rules file', () => {
  const read = (lines) => parseRules(`breakers:\n  b:\n    ${lines.replaceAll('; ', '\n    ')}\n`, 'weir.yaml');

  test.each([
    ['failureRate: 0.5', { failureRate: '50%' }],
    ['failure_rate: 50', { failureRate: '50%' }],
    ['Failure-Rate: 12.5 percent', { failureRate: '12.5%' }],
    ['window: Last 100 Requests', { window: '100 calls' }],
    ['window: 1,000 calls', { window: '1000 calls' }],
    ['window: 1 minute', { window: '1 minute' }],
    ['probes: "3"', { probes: 3 }],
  ])('%s', (text, spec) => expect(read(text).breakers).toEqual({ b: spec }));

  test.each([
    ['failureRate: 1', 'a percentage'],
    ['failureRate: 0%', 'above 0%'],
    ['failureRate: 101%', 'up to 100%'],
    ['window: 100', '"100 calls"'],
    ['window: 0 calls', 'window'],
    ['window: 10001 calls', 'window'],
    ['probes: 0', 'from 1 to 1000'],
    ['openFor: 30', 'with its unit'],
    ['slowCallRate: 50%', 'needs slowCall'],
    ['slowCall: 1s', 'needs slowCallRate'],
    ['maxOpenFor: 10s', 'shorter than openFor (30s)'],
    ['minCalls: 11; window: 10 calls', 'can never be reached'],
    ['failures: 11; window: 10 calls', 'can never be reached'],
    ['treshold: 5', 'not a known field'],
  ])('%s is refused with its line', (text, cause) => {
    expect(() => read(text)).toThrow(cause);
    expect(() => read(text)).toThrow('weir.yaml:3');
  });
});
