// Runs in a process of its own, so that nothing but saving holds up its event loop.
import { existsSync, statSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { compileLimit } from '../../core/limits/limit.js';
import { CHARGE, step } from '../../core/limits/step.js';
import { LocalState } from '../../server/state/local-state.js';
import { until } from '../rig/servers.js';
import { weigh } from './flood.js';

const MONTHLY = compileLimit('monthly', { limit: 1e6, per: '30d' });
const LOG = compileLimit('log', { limit: 1e9, per: '30d', algorithm: 'sliding-log' });

export interface Saved {
  /** The longest pause in each phase, in milliseconds. */
  readonly pauses: Record<string, number>;
  readonly loadMs: number;
  readonly loaded: number;
}

async function longestPause(work: () => Promise<void>): Promise<number> {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  await sleep(5);
  await work();
  delay.disable();
  return delay.max / 1e6;
}

/** Saves `count` keys and one log of as many entries, then charges them until the file has been compacted. */
export async function save(state: string, count: number): Promise<Saved> {
  const settings = { state, maxKeys: 2 * count, redis: undefined, log: pino({ level: 'silent' }) };
  const local = new LocalState(settings);
  const path = `${state}.counters`;
  let next = 0;
  const charge = (keys: number): void => {
    for (let i = 0; i < keys; i++) local.memory.apply([step(MONTHLY, `tenant-${next++ % count}`, CHARGE, 1)]);
  };
  const chargeUntil = async (done: () => boolean): Promise<void> => {
    for (; !done(); await sleep(1)) {
      charge(200);
      local.memory.apply([step(LOG, 'busy', CHARGE, 1)]);
    }
  };
  charge(count);
  for (let i = 0; i < count; i++) local.memory.apply([step(LOG, 'busy', CHARGE, 1)]);
  // The garbage of filling the table is not the saving's.
  weigh();
  await local.coordination.start();
  const first = await longestPause(async () => {
    await local.start();
    await until('it is saved', () => existsSync(path));
  });
  const { ino } = statSync(path);
  const replaced = (): boolean => statSync(path).ino !== ino;
  const appends = await longestPause(() => chargeUntil(() => existsSync(`${path}.next`) || replaced()));
  const compaction = await longestPause(() => chargeUntil(replaced));
  await local.close();
  const restarted = new LocalState(settings);
  const startedAt = performance.now();
  await restarted.coordination.start();
  await restarted.start();
  const loadMs = performance.now() - startedAt;
  await restarted.close();
  return { pauses: { 'first save': first, appends, compaction }, loadMs, loaded: restarted.memory.table.size };
}
