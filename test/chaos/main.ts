import { parseArgs } from 'node:util';
import { whole } from '../../bench/rows.js';
import { cleanUp } from '../rig/processes.js';
import { etcd, stale } from './etcd.js';
import type { Scenario } from './finding.js';
import { keys } from './keys.js';
import { lone } from './lone.js';
import { kill, roll } from './nodes.js';
import { outage } from './outage.js';
import { overload } from './overload.js';
import { redis } from './redis.js';
import { topologies } from './topologies.js';

const SCENARIOS: Record<string, Scenario> = {
  kill,
  roll,
  stale,
  etcd,
  redis,
  topologies,
  outage,
  overload,
  keys,
  lone,
};

const { values, positionals } = parseArgs({ options: { short: { type: 'boolean' } }, allowPositionals: true });
const names: string[] = positionals.length > 0 ? positionals : Object.keys(SCENARIOS);
const unknown: string | undefined = names.find((name) => !(name in SCENARIOS));
if (unknown) throw new Error(`no scenario named ${unknown}; there are ${Object.keys(SCENARIOS).join(', ')}`);

console.log(
  '| Fault | Admitted of allowed | Errors | Degraded | Slowest | Recovery | |\n|---|---|---|---|---|---|---|',
);
for (const name of names) {
  for await (const finding of SCENARIOS[name]!(values.short ?? false)) {
    const { fault, admitted, allowed, errors, degraded, slowestMs, recoveryMs, note, broken } = finding;
    const cells = [
      note ? `${fault} (${note})` : fault,
      `${whole(admitted)} of ${whole(allowed)}`,
      whole(errors),
      whole(degraded),
      `${whole(slowestMs)} ms`,
      recoveryMs === undefined ? '' : `${whole(recoveryMs)} ms`,
      broken.length === 0 ? 'held' : `BROKEN: ${broken.join('; ')}`,
    ];
    console.log(`| ${cells.join(' | ')} |`);
    if (broken.length > 0) process.exitCode = 1;
  }
  cleanUp();
}
