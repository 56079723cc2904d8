import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Weir } from '../../client/index.js';
import { TAGS } from '../../server/store/redis/redis.js';
import { command, startRedisCluster, startSentinel } from '../rig/redis-topologies.js';
import { until } from '../rig/servers.js';
import type { Finding } from './finding.js';
import { clientPatience } from './patience.js';
import { StoreFaults } from './store-faults.js';

const PAIRS = 48;

async function failOver(name: string, signal: NodeJS.Signals, short: boolean): Promise<Finding> {
  const { url, primary, replica, sentinel } = await startSentinel();
  const faults = await StoreFaults.open(url, short);
  const run = async (): Promise<void> => {
    primary.signal(signal);
    await until('the replica is promoted', async () =>
      `${await command(sentinel, 'sentinel', 'get-master-addr-by-name', 'weir')}`.endsWith(`,${replica.port}`),
    );
  };
  // The replica may lack the last writes.
  return faults.suffer({ name, run, losesData: true }).finally(() => faults.close());
}

/** Requests of two checks on many pairs of slots. True if each was charged to both or to neither. */
async function allOrNone(weir: Weir, going: () => boolean): Promise<boolean> {
  const pairs = Array.from({ length: PAIRS }, (_, i) => ({
    checks: ['slowWindow', 'slowWide'].map((rule) => ({ rule, key: `pair ${i}` })),
    admitted: 0,
  }));
  for (let round = 0; going() || round < 25; round++) {
    const decisions = await Promise.all(pairs.map(({ checks }) => weir.acquireAll(checks)));
    for (const [i, { allowed }] of decisions.entries()) pairs[i]!.admitted += Number(allowed);
    await sleep(50);
  }
  const wide = await Promise.all(pairs.map((_, i) => weir.peek('slowWide', `pair ${i}`)));
  return pairs.every(({ admitted }, i) => admitted === 20 && wide[i]!.remaining === 1000 - admitted);
}

export async function* topologies(short: boolean): AsyncIterable<Finding> {
  if (!short) yield await failOver('Sentinel failover, primary killed', 'SIGKILL', short);
  yield await failOver('Sentinel failover, primary hung', 'SIGSTOP', short);

  const { url, primaries, moveSlot } = await startRedisCluster();
  const faults = await StoreFaults.open(url, short);
  const weir = await connect(faults.nodes[0]!.address, clientPatience(short));
  const moves = TAGS.length * (short ? 1 : 3);
  let whole = false;
  const reshard = async (): Promise<void> => {
    let going = true;
    const verdict = allOrNone(weir, () => going);
    for (let i = 0; i < moves; i++) {
      const slot = await command(primaries[0]!, 'cluster', 'keyslot', TAGS[i % TAGS.length]!);
      await moveSlot(Number(slot), () => sleep(50));
    }
    going = false;
    whole = await verdict;
  };
  const found = await faults.suffer({ name: `Redis Cluster, ${moves} slots moved`, run: reshard, harmless: true });
  yield whole ? found : { ...found, broken: [...found.broken, 'several checks are charged to all or none'] };
  await weir.close();

  if (!short) {
    const hang = async (): Promise<void> => {
      for (const primary of primaries) {
        primary.signal('SIGSTOP');
        await sleep(1500);
        primary.signal('SIGCONT');
      }
    };
    yield await faults.suffer({ name: 'Redis Cluster, each primary hung in turn', run: hang });
  }
  await faults.close();
}
