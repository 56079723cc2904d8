// What the faults of Redis share, whatever its topology.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../client/index.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { steadyNow } from '../../runtime/clock.js';
import { metric, type NodeProcess, rulesFile, spawnNode, startEtcd, until } from '../rig/servers.js';
import { degradedAfter, type Finding, judge } from './finding.js';
import { flowsOn, Load, RULES } from './load.js';
import { clientPatience, nodePatience } from './patience.js';

const RECOVERY_MS = 2000;
/** One call of each client. */
const IN_FLIGHT = 6;
const QUOTA = 1_000_000;

/** The usage of these outlasts every fault. */
const STORE_RULES: RulesDocument = {
  limits: {
    ...RULES.limits,
    slowWindow: { limit: 20, per: '1h' },
    slowBucket: { limit: 20, per: '1h', burst: 20 },
    slowWide: { limit: 1000, per: '1h' },
    monthly: { limit: QUOTA, per: '30d' },
  },
};

export interface Fault {
  readonly name: string;
  /** Resolves when Redis is back. */
  run(): Promise<unknown>;
  /** A call whose answer is lost with Redis's data may be counted twice. */
  readonly losesData?: boolean;
  /** The keys are first used with Redis down. */
  readonly atOnce?: boolean;
  /** Redis answers throughout. */
  readonly harmless?: boolean;
}

/** Two nodes on one Redis, and six clients. */
export class StoreFaults {
  private runs = 0;

  private constructor(
    readonly nodes: readonly NodeProcess[],
    private readonly load: Load,
    private readonly short: boolean,
  ) {}

  static async open(redis: string, short: boolean): Promise<StoreFaults> {
    const flags = ['--rules', rulesFile(STORE_RULES), '--redis', redis, '--etcd', (await startEtcd()).url];
    flags.push(...nodePatience(short));
    const nodes = await Promise.all([spawnNode(...flags), spawnNode(...flags)]);
    for (const { http } of nodes)
      await until('the shards are spread', async () => (await metric(http, 'weir_shards')) === 64);
    const targets = [0, 1, 2].flatMap(() => nodes.map((node) => node.address));
    const load = await Load.open(targets, clientPatience(short));
    await load.during(flowsOn('warm-up'), () => sleep(500));
    return new StoreFaults(nodes, load, short);
  }

  async suffer({ name, run, losesData, atOnce, harmless }: Fault): Promise<Finding> {
    const key = `fault ${this.runs++}`;
    const slow = ['slowWindow', 'slowBucket', 'monthly'].map((rule) => ({ checks: [{ rule, key }], rate: 20 }));
    let backAt = 0;
    const begun = atOnce ? run() : undefined;
    const traffic = await this.load.during([...flowsOn(key), ...slow], async () => {
      await (begun ?? sleep(400).then(run));
      backAt = steadyNow();
      await sleep(harmless ? 0 : RECOVERY_MS + 200);
    });
    const quick = traffic.slice(0, -slow.length);
    const { exact, loose } = traffic.at(-1)!;
    const admitted = exact.length + loose.length;
    const weir = await connect(this.nodes[0]!.address, clientPatience(this.short));
    const charged = QUOTA - (await weir.peek('monthly', key)).remaining;
    await weir.close();
    const once = {
      'each admission is charged once': charged >= admitted && charged <= admitted + (losesData ? IN_FLIGHT : 0),
    };
    return judge(name, traffic, {
      note: `${charged} charged to a quota for ${admitted} calls`,
      rules: STORE_RULES,
      untimed: this.short,
      // Nodes go to memory and back at slightly different times, which only a quick limit can show.
      extra: ({ capacity, perMs }) => (harmless || perMs > 1000 ? 0 : capacity),
      ...(harmless
        ? { undegraded: true, claims: once }
        : {
            recovery: { ms: degradedAfter(traffic, backAt), withinMs: RECOVERY_MS },
            claims: {
              ...once,
              'calls are decided without Redis': traffic.some(({ loose }) => loose.length > 0),
              'Redis admits calls again': quick.every(({ exact }) => exact.at(-1)! > backAt),
            },
          }),
    });
  }

  close(): Promise<void> {
    return this.load.close();
  }
}
