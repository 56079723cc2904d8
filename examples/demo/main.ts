// Four client processes share one limit through three nodes, etcd and Redis, all on loopback.
// The rig ends every process and removes every folder when this one exits.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { Command, InvalidArgumentError } from 'commander';
import { adopt } from '../../test/rig/processes.js';
import { startCluster } from '../../test/rig/servers.js';
import type { Order, Tally } from './caller.js';
import { Chart } from './chart.js';

const LIMIT = 2000;
const BURST = 400;
/** Each client's calls a second. */
const PHASES = [
  { title: 'Below the limit: calls pass', rates: [300, 300, 300, 300] },
  { title: 'Three times the limit: the clients share it evenly', rates: [1500, 1500, 1500, 1500] },
  { title: 'One client floods: the others keep what they ask for', rates: [4400, 200, 200, 200] },
  { title: 'Below the limit again', rates: [300, 300, 300, 300] },
];

function wholeSeconds(text: string): number {
  if (!/^[1-9]\d{0,2}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 999.');
  return Number(text);
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

async function startCaller(addresses: string): Promise<ChildProcess> {
  const caller = adopt(fork(new URL('./caller.js', import.meta.url), [addresses]));
  // Ctrl-C reaches the clients too, perhaps first.
  caller.on('exit', (code, signal) =>
    signal === 'SIGINT' ? process.exit(130) : fail(`A client exited with ${code ?? signal}`),
  );
  await once(caller, 'message');
  return caller;
}

async function offer(caller: ChildProcess, order: Order): Promise<Tally> {
  // A client that is gone is dealt with by its exit.
  caller.send(order, () => {});
  return (await once(caller, 'message'))[0];
}

const { seconds } = new Command('demo')
  .option('--seconds <count>', 'the length of each phase', wholeSeconds, 5)
  .parse()
  .opts<{ seconds: number }>();

// A closed terminal or pipe must clean up too.
process.on('SIGHUP', () => process.exit(129));
process.stdout.on('error', () => process.exit(141));

console.log('Starting etcd, Redis, three nodes and four clients on loopback...');
const cluster = await startCluster({ limits: { api: { limit: LIMIT, per: '1s', burst: BURST } } }, 3).catch((error) =>
  fail(error.message),
);
const callers = await Promise.all(PHASES[0]!.rates.map(() => startCaller(cluster.addresses)));
console.log(`Nodes: ${cluster.addresses}`);
console.log(`Dashboard: http://${cluster.nodes[0]!.http}/`);
console.log(`All clients call one key, limited to ${LIMIT} a second with a burst of ${BURST}.`);
console.log('"local" is the part of the calls that a client decided in its own process.');

const chart = new Chart(LIMIT, Math.max(...PHASES.map(({ rates }) => rates.reduce((sum, rate) => sum + rate))));
let startAt = Date.now();
for (const { title, rates } of PHASES) {
  chart.heading(title);
  for (let second = 1; second <= seconds; second++) {
    const tallies = await Promise.all(
      callers.map((caller, i) => offer(caller, { callsPerSecond: rates[i]!, startAt })),
    );
    startAt += 1000;
    chart.row(tallies);
    if (second === seconds) chart.shares(tallies);
  }
}

await cluster.stop();
console.log('\nDone.');
process.exit(0);
