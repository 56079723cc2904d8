import { promisify } from 'node:util';
import { credentials, status } from '@grpc/grpc-js';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import { AdminServiceClient, SetBreakerRequest } from '../../proto/gen/weir/v1/admin.js';
import { SyncRequest } from '../../proto/gen/weir/v1/limiter.js';
import { ForwardRequest, PeerServiceClient } from '../../proto/gen/weir/v1/peer.js';
import { few, mostly, number, odd, runs, some } from '../rig/arbitraries.js';
import { recordedLog } from '../rig/log.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
const { log, text } = recordedLog();
const limits = {
  window: { limit: 1e6, per: '1y' },
  log: { limit: 1e6, per: '1y', algorithm: 'sliding-log' },
  permits: { concurrency: 1e6, expiresAfter: '1h' },
  bucket: { limit: 1e4, per: '1s', burst: 1e4 },
};
let weir: Weir;
let send: object;

beforeAll(async () => {
  const node = await stage.node({ rules: { limits, breakers: { db: { minCalls: 2, openFor: '5ms' } } }, log });
  weir = await stage.client(node.address);
  const plain = stage.plain(node.address);
  const unary = (Service, method, type) => {
    const client = stage.keep(new Service(node.address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 }));
    return (request) => promisify(client[method]).call(client, type.fromPartial(request));
  };
  const stream = plain.raw.sync().on('error', () => {});
  const sync = (request) =>
    new Promise((resolve, reject) => {
      const hear = ({ id, fault }) => {
        if (id === 0) return;
        stream.off('data', hear);
        if (fault) reject(fault);
        else resolve();
      };
      stream.on('data', hear).write(SyncRequest.fromPartial({ id: 1, ...request }));
    });
  const forward = unary(PeerServiceClient, 'forward', ForwardRequest);
  send = { ...plain, sync, forward, setBreaker: unary(AdminServiceClient, 'setBreaker', SetBreakerRequest) };
});
afterAll(() => stage.close());

// Each run puts a fresh key in place of this one, since an earlier run may have used a key up.
const KEY = 'the key';
const key = mostly(fc.constant(KEY), odd);
const rule = mostly(fc.constantFrom(...Object.keys(limits)), odd);
const numbers = (...names) => Object.fromEntries(names.map((name) => [name, number]));
const keyed = (shape) => fc.record({ rule, key, ...shape }, { requiredKeys: ['rule', 'key'] });
const breaker = fc.record({ name: mostly(fc.constant('db'), odd), key });
const outcomes = { breaker, ...numbers('successes', 'failures', 'slow', 'refused', 'streak', 'successAgeMs') };
const report = some({
  client: key,
  sequence: number,
  settlements: few(
    keyed({ ...numbers('charged', 'chargedAt', 'cost'), id: key, renew: mostly(fc.constant(false), fc.boolean()) }),
  ),
  renewals: few(
    keyed({ ...numbers('demand', 'cost', 'held', 'consumed', 'returned', 'direct'), release: fc.boolean() }),
  ),
  usage: few(keyed(numbers('allowed', 'refused', 'shadowed', 'degraded'))),
  outcomes: few(fc.record({ ...outcomes, probe: mostly(fc.constantFrom('', '', '1:1:a'), odd) })),
  probes: few(breaker),
});
const batch = fc.nat(3).chain((size) => {
  const column = (item) => mostly(fc.array(item, { minLength: size, maxLength: size }), few(item));
  const columns = { rules: column(rule), ruleIndexes: column(mostly(fc.constant(0), fc.nat(4))), keys: column(key) };
  const rest = {
    costs: column(number),
    operations: column(mostly(fc.nat(1), fc.nat(5))),
    joined: column(fc.boolean()),
    bounds: column(number),
  };
  return fc.record({ ...columns, ...rest }, { requiredKeys: Object.keys(columns) });
});
const stateName = mostly(fc.constantFrom('closed', 'open', 'half-open', 'forced-open', 'forced-closed'), odd);
const state = fc.record({
  name: stateName,
  ...numbers('since', 'trips', 'passed', 'failed'),
  cause: key,
  suspects: few(key),
});
const record = fc.record({
  format: mostly(fc.constant(1), number),
  name: fc.constant('db'),
  key,
  state: mostly(state, fc.jsonValue()),
});
// A request may ask to wait, which is no hang.
const maxWaitMs = number.filter((ms) => !(ms > 5 && ms <= 86_400_000));

test.each([
  ['acquire', some({ checks: few(keyed({ cost: number })), maxWaitMs, peek: fc.boolean(), breaker, client: key })],
  ['report', report],
  ['sync', mostly(fc.oneof(fc.record({ batch }), fc.record({ report })), some({ batch, report }))],
  [
    'forward',
    some({
      reports: few(report),
      batch,
      breakers: few(mostly(record.map(JSON.stringify), odd)),
      levels: few(
        keyed({ ...numbers('remaining', 'resetMs', 'ageMs'), usage: some(numbers('tokens', 'ageMs', 'leftMs')) }),
      ),
    }),
  ],
  ['setBreaker', some({ breaker, state: stateName })],
])('%s answers, or names the fault and charges nothing', async (method, requests) => {
  const seen = { answers: 0, faults: 0 };
  let run = 0;
  const withKey = (value, fresh) => {
    if (value === KEY) return fresh;
    if (typeof value !== 'object') return value;
    if (Array.isArray(value)) return value.map((each) => withKey(each, fresh));
    return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, withKey(each, fresh)]));
  };
  await fc.assert(
    fc.asyncProperty(requests, async (request) => {
      const fresh = `${method}${run++}`;
      const fault = await send[method](withKey(request, fresh)).then(
        () => undefined,
        (error) => error,
      );
      seen[fault ? 'faults' : 'answers']++;
      if (!fault) return;
      expect([status.INVALID_ARGUMENT, status.NOT_FOUND, 'invalid-argument', 'unknown-rule'], text()).toContain(
        fault.code,
      );
      const left = await Promise.all(['window', 'log', 'permits'].map((name) => weir.peek(name, fresh)));
      expect(left.map((each) => each.remaining)).toEqual([1e6, 1e6, 1e6]);
    }),
    runs(400),
  );
  expect(Math.min(seen.answers, seen.faults)).toBeGreaterThan(20);
  expect(text()).not.toMatch(/"level":[456]0/);
});
