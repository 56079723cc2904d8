import { parseArgs } from 'node:util';
import { runFairnessSeed } from './fairness.js';
import { runOptimisticSeed } from './optimistic.js';
import { plant } from './plants.js';
import { type Result, runSeed } from './seed.js';
import { measureFleet } from './sizing.js';
import { runUsageSeed } from './usage/seed.js';
import { runWindowSeed } from './windows.js';
import { world } from './world.js';

// A client warns of each outage that it starts in.
process.removeAllListeners('warning');
process.on('unhandledRejection', (error) => world.fail(`unhandled rejection: ${error}`));

async function runStormSeed(seed: number): Promise<Result> {
  const storm = await runSeed(seed);
  if (storm.failure) return storm;
  const usage = await runUsageSeed(seed);
  return { ...usage, trace: `${storm.trace} ${usage.trace}` };
}

const SCENARIOS: Record<string, (seed: number, only: RegExp) => Promise<Result | undefined>> = {
  storm: runStormSeed,
  windows: runWindowSeed,
  optimistic: runOptimisticSeed,
  fairness: runFairnessSeed,
};

const { values } = parseArgs({
  options: {
    from: { type: 'string', default: '1' },
    seeds: { type: 'string', default: '1000' },
    plant: { type: 'string' },
    trace: { type: 'boolean' },
    figures: { type: 'boolean' },
    only: { type: 'string', default: '' },
    scenario: { type: 'string', default: 'storm' },
    sizing: { type: 'boolean' },
  },
});
const [from, seeds] = [Number(values.from), Number(values.seeds)];
if (!Number.isInteger(from) || !Number.isInteger(seeds) || seeds < 1)
  throw new Error('--from and --seeds are whole numbers');

const scenario = SCENARIOS[values.scenario];
if (!scenario) throw new Error(`--scenario is one of ${Object.keys(SCENARIOS).join(', ')}`);

if (values.sizing) {
  console.log('1,000 clients and 30 nodes, each second:', await measureFleet());
} else {
  const checkUsed = values.plant === undefined ? undefined : plant(values.plant);
  let [ran, failed] = [0, 0];
  for (let seed = from; seed < from + seeds && !(values.plant && failed); seed++) {
    const result = await scenario(seed, new RegExp(values.only));
    if (result === undefined) continue;
    ran++;
    const { failure, trace, story, figures } = result;
    if (values.figures && figures && failure === undefined) console.log(`seed ${seed} passed: ${figures}`);
    if (values.trace) console.log(`seed ${seed}: ${trace}`);
    if (failure === undefined) continue;
    failed++;
    const replay = `replay: make simulate FROM=${seed} SEEDS=1${values.plant ? ` PLANT=${values.plant}` : ''} SCENARIO=${values.scenario}`;
    console.log([`seed ${seed} failed: ${failure}`, ...story, replay].join('\n  '));
  }
  checkUsed?.();
  console.log(values.plant ? `planted fault ${failed ? 'caught' : 'missed'}` : `${ran} seeds, ${failed} failed`);
  process.exitCode = failed > 0 || ran === 0 ? 1 : 0;
}
