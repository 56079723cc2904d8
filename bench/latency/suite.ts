import { TcpProxy } from '../../test/rig/proxy.js';
import { rulesFile, spawnNode, startRedis } from '../../test/rig/servers.js';
import { chosen, inTurns, median, type Row, ratioRow } from '../rows.js';
import type { Shape } from '../speed/load.js';
import { startWorker } from '../worker.js';
import type * as callers from './callers.js';

const LIMIT = { limit: 100_000, per: '1m' };
const LIMITS = {
  optimistic: { ...LIMIT, mode: 'optimistic' },
  plain: LIMIT,
  exact: { ...LIMIT, mode: 'exact' },
} as const;
const RARE: Shape = { keys: 1_000_000, zipf: true, inFlight: 1 };
const BUSY: Shape = { keys: 20, inFlight: 1 };
type Side = keyof typeof LIMITS | 'flexible' | 'pipelined flexible' | 'nothing';

/** Each run has servers of its own. With `delayMs`, every byte between two processes takes that long. */
async function run(side: Side, delayMs: number): Promise<callers.Paced> {
  const proxies: TcpProxy[] = [];
  const reach = async (address: string): Promise<string> => {
    if (delayMs === 0) return address;
    proxies.push(Object.assign(await TcpProxy.open(Number(address.split(':')[1])), { delayMs }));
    return proxies.at(-1)!.address;
  };
  const redis = await startRedis();
  const url = `redis://${await reach(`127.0.0.1:${redis.port}`)}`;
  const node = side in LIMITS ? await spawnNode('--rules', rulesFile({ limits: LIMITS }), '--redis', url) : undefined;
  const worker = startWorker<typeof callers>(new URL('callers.js', import.meta.url));
  try {
    if (side === 'nothing') return await worker.run('nothing', RARE);
    if (!node) return await worker.run('flexible', url, side !== 'flexible', RARE, [redis.pid!]);
    return await worker.run('weir', await reach(node.address), side, side === 'plain' ? BUSY : RARE, [
      node.pid!,
      redis.pid!,
    ]);
  } finally {
    await worker.stop();
    await node?.stop();
    await redis.stop();
    for (const proxy of proxies) proxy.close();
  }
}

function untargeted(what: string, runs: number[], against: number[]): Row {
  return { ...ratioRow(what, runs, against, { least: 0 }), target: '', met: undefined };
}

export async function* latency(): AsyncIterable<Row> {
  for (const [delayMs, where] of [
    [0, 'on loopback'],
    [1, '1 ms apart'],
  ] as const) {
    if (!chosen(where)) continue;
    const sides: Side[] = ['optimistic', 'flexible', 'pipelined flexible', 'plain', 'exact'];
    const runs = await inTurns(delayMs === 0 ? [...sides, 'nothing' as const] : sides, (side) => run(side, delayMs));
    const figures = (side: Side, figure: keyof callers.Paced): number[] => runs.get(side)!.map((each) => each[figure]);
    const peer = (figure: keyof callers.Paced): number[] =>
      [figures('flexible', figure), figures('pipelined flexible', figure)].sort((a, b) => median(a) - median(b))[0]!;
    const ns = (us: number[]): number[] => us.map((each) => 1000 * each);
    const what = (rule: string, figure: string): string => `rate-limiter-flexible's ${figure} over ${rule}, ${where}`;
    const waits = ns(peer('medianUs'));
    const wait = 'median wait in ns';
    yield ratioRow(what("an optimistic rule's", wait), waits, ns(figures('optimistic', 'medianUs')), { least: 10 });
    yield untargeted(what("a plain rule's on 20 keys", wait), waits, ns(figures('plain', 'medianUs')));
    yield untargeted(what("an exact rule's", wait), waits, ns(figures('exact', 'medianUs')));
    if (delayMs > 0) continue;
    const cpu = what("an optimistic rule's", 'CPU a call in µs');
    yield ratioRow(cpu, peer('cpuUs'), figures('optimistic', 'cpuUs'), { least: 2 });
    const generator = median(figures('nothing', 'cpuUs'));
    const net = (us: number[]): number[] => us.map((each) => each - generator);
    yield untargeted(
      "The same, less the load generator's own",
      net(peer('cpuUs')),
      net(figures('optimistic', 'cpuUs')),
    );
  }
}
