// More load than a node can serve, and a client that stops reading.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { whole } from '../../bench/rows.js';
import { startWorker } from '../../bench/worker.js';
import { Batch, SyncRequest, type SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { type PlainClient, plainClient } from '../rig/grpc.js';
import { type NodeProcess, rulesFile, spawnNode } from '../rig/servers.js';
import { DEADLINE_MS, type Finding, judge } from './finding.js';
import { flowsOn, Load, RULES } from './load.js';
import { clientPatience, nodePatience } from './patience.js';
import { eventually } from './site.js';
import type * as callers from './storm.js';

const MIB = 2 ** 20;
const MOST_BYTES = 400 * MIB;
const PER_SECOND = 1_000_000;
const FLOOD_RULES = {
  // Exact, or the SDK would lease the keys and the load would not reach the node.
  limits: { flood: { limit: PER_SECOND, per: '1s', mode: 'exact', onFailure: 'deny' } },
} as const;
const ENVOY_CONFIG = `{ domain: flood, descriptors: [{ key: user, rate_limit: { unit: second, requests_per_unit: ${PER_SECOND} } }] }`;
const WAYS: Record<callers.Way, string> = { sdk: 'the SDK', unary: 'unary gRPC', envoy: 'ShouldRateLimit' };

function memoryOf(node: NodeProcess): number {
  return 1024 * Number(execFileSync('ps', ['-o', 'rss=', '-p', `${node.pid}`]));
}

/** Lets the node run for `runMs` in every 25 ms, as a CPU quota does. Else no caller here could offer ten times its capacity. */
async function throttled<T>(node: NodeProcess, runMs: number, work: Promise<T>): Promise<T> {
  let done = false;
  const finished = work.finally(() => {
    done = true;
  });
  while (!done) {
    node.signal('SIGSTOP');
    await sleep(24);
    node.signal('SIGCONT');
    // A timer cannot be this short.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, runMs);
  }
  return finished;
}

/** Makes one call at a time for `ms`, and at least `least`. Resolves to whether each was admitted within `withinMs`. */
async function standBy(bystander: PlainClient, ms: number, withinMs: number, least: number = 0): Promise<boolean[]> {
  const served: boolean[] = [];
  for (const endAt = performance.now() + ms; performance.now() < endAt || served.length < least; await sleep(25)) {
    const askedAt = performance.now();
    const answer = await bystander.acquire({ checks: [{ rule: 'flood', key: 'bystander' }] }).catch(() => undefined);
    served.push(answer?.allowed === true && performance.now() - askedAt < withinMs);
  }
  return served;
}

async function flooding(way: callers.Way, short: boolean): Promise<Finding> {
  const envoy = way === 'envoy' ? ['--envoy-config', dirname(rulesFile(ENVOY_CONFIG))] : [];
  const node = await spawnNode('--rules', rulesFile(FLOOD_RULES), ...envoy);
  const bystander = plainClient(node.address);
  // The short form leaves latency to the full one.
  const deadlineMs = short ? 20_000 : 1000;
  await standBy(bystander, 100, deadlineMs);
  const caller = startWorker<typeof callers>(new URL('storm.js', import.meta.url));
  await caller.run('open', way, node.address, deadlineMs);
  const [width, runMs] = way === 'sdk' ? [512, 0.7] : [16, 1.5];
  await caller.run('saturate', width, short ? 500 : 2000);
  const calm = await throttled(node, runMs, caller.run('saturate', width, short ? 500 : 2000));
  const capacity = Math.max(1, (1000 * calm.admitted) / calm.ms);
  const stormMs = short ? 1500 : 8000;
  const [storm, beside] = await throttled(
    node,
    runMs,
    Promise.all([
      caller.run('offer', 10 * capacity, stormMs),
      way === 'sdk' ? [] : standBy(bystander, stormMs, deadlineMs, short ? 20 : 0),
    ]),
  );
  bystander.close();
  const memory = memoryOf(node);
  const startedAt = performance.now();
  const recovered = await eventually(async () => {
    const { calls, admitted } = await caller.run('saturate', 8, 50);
    return admitted === calls;
  });
  const recoveryMs = performance.now() - startedAt;
  await Promise.all([caller.stop(), node.stop()]);

  const rate = (count: number): number => (1000 * count) / storm.ms;
  const shedMs = storm.shedMs / Math.max(1, storm.shed);
  const servedBeside = beside.filter(Boolean).length;
  const claims = {
    [`no caller sees another error (${storm.lastError})`]: storm.error === 0,
    'memory is bounded': memory < MOST_BYTES && storm.rss < MOST_BYTES,
    'it recovers without a restart': recovered,
    // How much a shared machine can offer, and how fast, varies.
    'ten times the capacity is offered': short || (calm.admitted === calm.calls && rate(storm.calls) >= 9.5 * capacity),
    'refusals are quick': short || (storm.shed > storm.late && shedMs <= DEADLINE_MS),
    'every decision is within its deadline': short || way !== 'sdk' || storm.slowestMs <= DEADLINE_MS,
    'it goes on serving': way === 'sdk' || (short ? storm.admitted > 0 : rate(storm.admitted) >= capacity / 5),
    'another connection is served': servedBeside >= 0.9 * beside.length,
  };
  return {
    fault: `10× load through ${WAYS[way]}`,
    note:
      `capacity ${whole(capacity)}/s, offered ${whole(rate(storm.calls))}/s, served ${whole(rate(storm.admitted))}/s; ` +
      `${whole(storm.shed)} shed in ${whole(shedMs)} ms on average, ${whole(storm.late)} timed out; ` +
      (way === 'sdk' ? '' : `${servedBeside} of ${beside.length} served on another connection; `) +
      `node ${whole(memory / MIB)} MiB, caller ${whole(storm.rss / MIB)} MiB`,
    admitted: storm.admitted,
    allowed: storm.calls,
    errors: storm.error + storm.late,
    degraded: way === 'sdk' ? storm.shed : 0,
    slowestMs: storm.slowestMs,
    recoveryMs,
    broken: Object.entries(claims).flatMap(([claim, held]) => (held ? [] : [claim])),
  };
}

async function deafness(short: boolean): Promise<Finding> {
  const node = await spawnNode('--rules', rulesFile(RULES), ...nodePatience(short));
  const load = await Load.open(Array(6).fill(node.address), clientPatience(short));
  const deaf = plainClient(node.address);
  const call = deaf.raw.sync().on('error', () => {});
  await once(call, 'data');
  call.pause();
  const batch = Batch.fromPartial({ rules: ['roomy'], ruleIndexes: Array(256).fill(0), keys: Array(256).fill('deaf') });
  const requests = 20_000;
  let [answers, memory, unsent] = [0, 0, 0];
  const traffic = await load.during(flowsOn('deaf'), async () => {
    const request = SyncRequest.fromPartial({ batch });
    for (let id = 1; id <= requests; id++) call.write({ ...request, id });
    await sleep(short ? 1000 : 5000);
    memory = memoryOf(node);
    unsent = call.writableLength;
  });
  call.on('data', ({ id }: SyncResponse) => (answers += Number(id > 0)));
  call.resume();
  const resumed = await eventually(() => answers > requests - unsent + 100);
  call.cancel();
  deaf.close();
  await load.close();
  const claims = {
    'the node stops reading too': unsent > requests * 0.9,
    'memory is bounded': memory < MOST_BYTES,
    'answers resume': resumed,
  };
  const note = `the node took ${whole(requests - unsent)} of its ${whole(requests)} batches; node ${whole(memory / MIB)} MiB`;
  return judge('A client that stops reading', traffic, { undegraded: true, untimed: short, claims, note });
}

export async function* overload(short: boolean): AsyncIterable<Finding> {
  yield await flooding('sdk', short);
  yield await flooding('unary', short);
  yield await flooding('envoy', short);
  yield await deafness(short);
}
