import { join } from 'node:path';
import { whole } from '../../bench/rows.js';
import { startWorker } from '../../bench/worker.js';
import { connect } from '../../client/index.js';
import { ALGORITHMS } from '../../core/limits/limit.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { adminClient } from '../rig/admin.js';
import { scratchFolder } from '../rig/processes.js';
import { rulesFile, spawnNode } from '../rig/servers.js';
import type { Finding } from './finding.js';
import type * as saving from './saving.js';

const QUOTA = 1_000_000;
const KEYS = 20;
const LOST_MS = 1000;
const PAUSE_MS = 20;
const RULES: RulesDocument = {
  limits: Object.fromEntries(
    // So long that no token comes back during the run. A leaky bucket would make the callers wait.
    ALGORITHMS.filter((each) => each !== 'leaky-bucket').map((algorithm) => [
      algorithm,
      { algorithm, limit: QUOTA, per: '365d', mode: 'exact', onFailure: 'deny' },
    ]),
  ),
  breakers: { db: {} },
};
const CHECKS: { rule: string; key: string }[] = Object.keys(RULES.limits!).flatMap((rule) =>
  Array.from({ length: KEYS }, (_, i) => ({ rule, key: `tenant-${i}` })),
);

const brokenOf = (claims: Record<string, boolean>): string[] => Object.keys(claims).filter((claim) => !claims[claim]);

async function restart(signal: NodeJS.Signals, loadMs: number): Promise<Finding> {
  const node = await spawnNode('--rules', rulesFile(RULES), '--drain', '200ms');
  const admin = adminClient(node.address);
  await admin.call('setBreaker', { breaker: { name: 'db', key: '' }, state: 'forced-open' });
  admin.close();
  const before = await connect(node.address);
  const admittedAt: number[] = [];
  let [errors, degraded, slowestMs, stoppedAt, stopped] = [0, 0, 0, 0, false];
  setTimeout(async () => {
    stoppedAt = performance.now();
    await node.stop(signal);
    stopped = true;
  }, loadMs);
  const caller = async ({ rule, key }: (typeof CHECKS)[number]): Promise<void> => {
    while (!stopped) {
      const askedAt = performance.now();
      const decision = await before.acquire(rule, key).catch(() => undefined);
      slowestMs = Math.max(slowestMs, performance.now() - askedAt);
      if (decision === undefined) errors++;
      else if (decision.degraded) degraded++;
      else if (decision.allowed) admittedAt.push(performance.now());
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  };
  await Promise.all(CHECKS.map(caller));
  await before.close();
  const startedAt = performance.now();
  await node.start();
  const recoveryMs = performance.now() - startedAt;
  const after = await connect(node.address, { deadlineMs: 30_000 });
  let kept = 0;
  for (const { rule, key } of CHECKS) kept += QUOTA - (await after.peek(rule, key)).remaining;
  const breaker = after.breakerState('db');
  await after.close();
  await node.stop();
  const lost = Math.max(0, admittedAt.length - kept);
  const lostMs = lost === 0 ? 0 : Math.max(0, stoppedAt - admittedAt[kept]!);
  const broken = brokenOf({
    'calls were admitted': admittedAt.length > 0,
    'usage is kept': signal === 'SIGKILL' ? lostMs <= LOST_MS : lost === 0,
    'the breaker stays open': breaker === 'forced-open',
    'no caller sees an error': errors === 0,
  });
  const fault = `A lone node gets ${signal} under load`;
  const note = `lost ${whole(lost)} calls, the last ${whole(lostMs)} ms`;
  const allowed = QUOTA * CHECKS.length;
  return { fault, admitted: admittedAt.length, allowed, errors, degraded, slowestMs, recoveryMs, note, broken };
}

/** The short form shares its machine, so its pauses are shown and not judged. */
async function pauses(count: number, timed: boolean): Promise<Finding> {
  const worker = startWorker<typeof saving>(new URL('saving.js', import.meta.url));
  const found = await worker.run('save', join(scratchFolder(), 'state'), count);
  await worker.stop();
  const slowestMs = Math.max(...Object.values(found.pauses));
  const phases = Object.entries(found.pauses).map(([phase, ms]) => `${phase} ${whole(ms)} ms`);
  const broken = brokenOf({
    'every key is kept': found.loaded === count + 1,
    [`no pause is over ${PAUSE_MS} ms`]: !timed || slowestMs <= PAUSE_MS,
  });
  const [fault, note] = [`A lone node saves ${whole(count)} keys`, `longest pause: ${phases.join(', ')}`];
  return { fault, admitted: 0, allowed: 0, errors: 0, degraded: 0, slowestMs, recoveryMs: found.loadMs, note, broken };
}

export async function* lone(short: boolean): AsyncIterable<Finding> {
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) yield await restart(signal, short ? 2000 : 10_000);
  yield await pauses(short ? 50_000 : 1_000_000, !short);
}
