// A node and a client whose monitoring can be switched off while they run. The product has no such switch.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pino } from 'pino';
import { connect, type Weir } from '../../client/index.js';
import { LocalRule } from '../../client/limits/local-rule.js';
import { History } from '../../server/history/history.js';
import { startNode } from '../../server/index.js';
import { Monitor } from '../../server/stats/monitor.js';
import { UNOBSERVED } from '../../server/support/observer.js';
import { keysOf } from '../speed/load.js';

const CALLS_A_TURN = 4096;
let on = true;
let historyOn = true;
let history: History;
let weir: Weir;
let next = 0;
const KEYS: string[] = keysOf(10_000);

const { count, countLeased } = LocalRule.prototype;
const { timed } = Monitor.prototype;
// A client that counts nothing reports nothing, which leaves the node's counters and sketches idle too.
LocalRule.prototype.count = function (decision): void {
  if (on) count.call(this, decision);
};
LocalRule.prototype.countLeased = function (key, calls, degraded): void {
  if (on) countLeased.call(this, key, calls, degraded);
};
Monitor.prototype.timed = function (this: Monitor, kind, work) {
  return (on ? timed : UNOBSERVED.timed).call(this, kind, work);
} as typeof timed;

const { open, usage } = History.prototype;
History.prototype.open = function (): Promise<void> {
  history = this;
  return open.call(this);
};
// Its own timer would write in any slice.
History.prototype.start = (): void => {};
History.prototype.usage = function (given): void {
  if (historyOn) usage.call(this, given);
};

export function keepHistory(wanted: boolean): void {
  historyOn = wanted;
}

export function saveHistory(): Promise<boolean> {
  return history.save();
}

export function monitor(wanted: boolean): void {
  on = wanted;
}

export async function serve(redis: string): Promise<{ address: string; http: string }> {
  const bucket = { limit: 1e8, per: '1s', burst: 1e11 };
  const rules = { limits: { leased: bucket, exact: { limit: 1000, per: '1s', burst: 1e6, mode: 'exact' as const } } };
  const log = pino({ level: 'silent' });
  const node = await startNode({ rules, redis, listen: '127.0.0.1:0', http: '127.0.0.1:0', log });
  return { address: node.address, http: node.httpAddress! };
}

export async function join(address: string): Promise<void> {
  weir = await connect(address);
}

/** Resolves to the decisions a second that were allowed and not degraded. */
export async function drive(rule: string, keys: number, inFlight: number, ms: number): Promise<number> {
  let running = true;
  let good = 0;
  setTimeout(() => {
    running = false;
  }, ms);
  const caller = async (): Promise<void> => {
    for (let turn = 1; running; turn++) {
      if (++next >= keys) next = 0;
      const { allowed, degraded } = await weir.acquire(rule, KEYS[next]!);
      if (allowed && !degraded) good++;
      if (turn % CALLS_A_TURN === 0) await nextTurn();
    }
  };
  const startedAt = performance.now();
  await Promise.all(Array.from({ length: inFlight }, caller));
  return (good * 1000) / (performance.now() - startedAt);
}
