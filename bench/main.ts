import { availableParallelism, cpus } from 'node:os';
import { adaptive } from './adaptive/suite.js';
import { breakerRows } from './breakers/suite.js';
import { clients } from './clients/suite.js';
import { envoy } from './envoy/suite.js';
import { fairness } from './fairness/suite.js';
import { fleet } from './fleet/suite.js';
import { footprint } from './footprint/suite.js';
import { latency } from './latency/suite.js';
import { middleware } from './middleware/suite.js';
import { history, monitoring } from './monitoring/suite.js';
import { optimistic } from './optimistic/suite.js';
import { plans } from './plans/suite.js';
import { protect } from './protect/suite.js';
import type { Suite } from './rows.js';
import { ruleRows } from './rules/suite.js';
import { servers } from './servers/suite.js';
import { soak } from './soak/suite.js';
import { speed } from './speed/suite.js';
import { sweep } from './sweep/suite.js';

const SUITES: Record<string, Suite> = {
  speed,
  latency,
  optimistic,
  servers,
  envoy,
  footprint,
  fleet,
  fairness,
  clients,
  breakers: breakerRows,
  rules: ruleRows,
  plans,
  protect,
  adaptive,
  middleware,
  monitoring,
  history,
  sweep,
  soak,
};

// The soak takes ten minutes, so it runs only by name.
const names: string[] =
  process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SUITES).filter((name) => name !== 'soak');
const unknown: string | undefined = names.find((name) => !(name in SUITES));
if (unknown) throw new Error(`no suite named ${unknown}; there are ${Object.keys(SUITES).join(', ')}`);

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores (${cpus()[0]?.model})`);
for (const name of names) {
  console.log(`\n| ${name} | Measured | Target | |\n|---|---|---|---|`);
  for await (const { what, measured, target, met } of SUITES[name]!()) {
    console.log(`| ${what} | ${measured} | ${target} | ${met === undefined ? '' : met ? 'met' : 'MISSED'} |`);
    if (met === false) process.exitCode = 1;
  }
}
