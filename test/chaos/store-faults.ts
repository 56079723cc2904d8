// What the faults of Redis share, whatever its topology.
import { setTimeout as sleep } from 'node:timers/promises';
import { steadyNow } from '../../client/clock.js';
import type { RulesDocument } from '../../core/rules.js';
import { metric, type NodeProcess, rulesFile, spawnNode, startEtcd, until } from '../rig/servers.js';
import { degradedAfter, type Finding, judge } from './finding.js';
import { flowsOn, Load, RULES } from './load.js';
import { clientPatience, nodePatience } from './patience.js';

const RECOVERY_MS = 2000;

/** A run spans many periods of a quick rule, each with its extra burst. These have room for only one. */
const STORE_RULES: RulesDocument = {
  limits: {
    ...RULES.limits,
    slowWindow: { limit: 20, per: '1h' },
    slowBucket: { limit: 20, per: '1h', burst: 20 },
    slowWide: { limit: 1000, per: '1h' },
  },
};

export interface Fault {
  readonly name: string;
  /** Resolves when Redis is back. */
  run(): Promise<unknown>;
  readonly losesData?: boolean;
  /** The keys are first used with Redis down, so memory and Redis each have a whole burst to give. */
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
    const slow = ['slowWindow', 'slowBucket'].map((rule) => ({ checks: [{ rule, key }], rate: 20 }));
    let backAt = 0;
    const begun = atOnce ? run() : undefined;
    const traffic = await this.load.during([...flowsOn(key), ...slow], async () => {
      await (begun ?? sleep(400).then(run));
      backAt = steadyNow();
      await sleep(harmless ? 0 : RECOVERY_MS + 200);
    });
    const quick = traffic.slice(0, -slow.length);
    return judge(name, traffic, {
      rules: STORE_RULES,
      untimed: this.short,
      extra: ({ capacity, perMs }, ms) => (harmless ? 0 : capacity * (Math.ceil(ms / perMs) + (losesData ? 1 : 0))),
      ...(harmless
        ? { undegraded: true }
        : {
            recovery: { ms: degradedAfter(traffic, backAt), withinMs: RECOVERY_MS },
            claims: {
              'calls are admitted without Redis': quick.some(({ loose }) => loose.length > 0),
              'Redis admits calls again': quick.every(({ exact }) => exact.at(-1)! > backAt),
            },
          }),
    });
  }

  close(): Promise<void> {
    return this.load.close();
  }
}
