import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchFolder } from '../rig/processes.js';
import { command } from '../rig/redis-topologies.js';
import { startRedis } from '../rig/servers.js';
import type { Finding } from './finding.js';
import { StoreFaults } from './store-faults.js';

export async function* redis(short: boolean): AsyncIterable<Finding> {
  const folder = scratchFolder();
  const server = await startRedis('--dir', folder, '--appendonly', 'yes', '--appendfsync', 'no');
  const faults = await StoreFaults.open(server.url, short);
  const downMs = short ? 600 : 4000;

  const kill = async (ms: number, empty: boolean = false): Promise<void> => {
    await server.stop();
    if (empty) rmSync(join(folder, 'appendonlydir'), { recursive: true });
    await sleep(ms);
    await server.start();
  };
  const hang = async (ms: number): Promise<void> => {
    server.signal('SIGSTOP');
    await sleep(ms);
    server.signal('SIGCONT');
  };
  const fill = async (ms: number): Promise<void> => {
    await command(server, 'config', 'set', 'maxmemory', 1);
    await sleep(ms);
    await command(server, 'config', 'set', 'maxmemory', 0);
  };
  const flap = async (rounds: number): Promise<void> => {
    for (let i = 0; i < 3 * rounds; i++) {
      if (i > 0) await sleep(400);
      const fault = [kill, hang, fill][i % 3]!;
      // A hang must outlast the store's timeout to be a fault.
      await fault(short && fault === hang ? 1300 : 400);
    }
  };

  // In the short form, the last row stands for these three.
  if (!short) {
    yield await faults.suffer({ name: 'Redis killed', run: () => kill(downMs) });
    yield await faults.suffer({ name: 'Redis hung', run: () => hang(downMs) });
    yield await faults.suffer({ name: 'Redis out of memory', run: () => fill(downMs) });
  }
  yield await faults.suffer({ name: 'Redis restarted empty', run: () => kill(downMs, true), losesData: true });
  yield await faults.suffer({ name: 'Redis flushed', run: () => command(server, 'flushall'), losesData: true });
  const rounds = short ? 1 : 4;
  yield await faults.suffer({
    name: `Redis killed, hung and out of memory in turn, ${3 * rounds} faults`,
    run: () => flap(rounds),
    atOnce: true,
  });
  await faults.close();
}
