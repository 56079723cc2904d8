import { writeFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import { checkKey, invalid, MAX_COUNT } from '../../core/input.js';
import { type AcquireRequest, LimiterServiceService as Limiter } from '../../proto/gen/weir/v1/limiter.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { addressesOf, ask, credentialOptionsOf } from './ask.js';
import { countUpTo, durationFlag } from './flags.js';
import type { Target } from './load/callers.js';
import type { Run } from './load/ghz.js';
import type { Load } from './load/run.js';
import { table } from './table.js';

const DEFAULT_MS = 10_000;

interface Flags extends AdminFlags {
  via: Target['via'];
  duration?: number;
  calls?: number;
  rate?: number;
  concurrency: number;
  connections?: number;
  keys: number;
  keyPrefix: string;
  cost: number;
  name?: string;
  output?: string;
  post?: URL;
  project?: number;
}

/** Throws no error of commander's, which would repeat a password. */
function urlFlag(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw invalid('--post must be an http or https URL with no login, such as http://ghz-web:8080');
}

function loadOf({ duration, calls, rate, concurrency, keys, keyPrefix }: Flags): Load {
  if (duration !== undefined && duration <= 0) throw invalid('--duration must be above 0');
  checkKey(keyPrefix + (keys - 1), '--key-prefix with its number');
  const durationMs = duration ?? (calls ? Infinity : DEFAULT_MS);
  return { durationMs, calls: calls ?? Infinity, rate: rate ?? Infinity, concurrency, keys, keyPrefix };
}

/** A peek, so that a wrong address, token or rule is an error and not a run of failures or degraded decisions. */
async function tryOnce(flags: Flags, rule: string): Promise<void> {
  const checks = [{ rule, key: `${flags.keyPrefix}0`, cost: flags.cost }];
  const request: AcquireRequest = { checks, peek: true, breaker: undefined, client: '' };
  await ask(flags, Limiter.acquire, request);
}

function summaryOf({ name, results, elapsedMs, cancelled }: Run): string {
  const whole = (value: number): string => Math.round(value).toLocaleString('en-US');
  const counts = (['calls', 'allowed', 'refused', 'degraded', 'failed'] as const).map((kind) => [
    kind,
    whole(results[kind]),
    whole((results[kind] * 1000) / elapsedMs),
  ]);
  const latencies = [50, 90, 99, 99.9, 100].map((p) => `${(results.latencies.percentile(p) / 1e6).toFixed(3)} ms`);
  return [
    `${name}, ${cancelled ? 'stopped after' : 'for'} ${(elapsedMs / 1000).toFixed(1)} s`,
    table([['', 'COUNT', 'A SECOND'], ...counts]),
    results.latencies.count > 0 && table([['P50', 'P90', 'P99', 'P99.9', 'SLOWEST'], latencies]),
    [...results.causes].map(([cause, count]) => `${whole(count)} failed with ${JSON.stringify(cause)}`).join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}

async function bench(rule: string, given: Flags): Promise<void> {
  const flags = { ...given, token: given.token ?? (process.env.WEIR_CLIENT_TOKEN?.split(',')[0] || undefined) };
  const { via, cost, output, post, project, name = `${rule} through ${via}` } = flags;
  const load = loadOf(flags);
  const target: Target = { via, rule, cost, addresses: addressesOf(flags), credentials: credentialOptionsOf(flags) };
  const connections = flags.connections ?? Math.min(target.addresses.length, load.concurrency);
  if (connections > load.concurrency) throw invalid('--connections must not be above --concurrency');
  if (project && !post) throw invalid('--project needs --post');
  await tryOnce(flags, rule);
  // Finds a bad path before the run, and keeps an older report until there is a new one.
  if (output) await writeFile(output, '', { flag: 'a' });

  // The other commands start faster without these.
  const [{ openCallers }, { Results }, { runLoad }, { showProgress }, { ghzReport, postReport }] = await Promise.all([
    import('./load/callers.js'),
    import('./load/results.js'),
    import('./load/run.js'),
    import('./load/progress.js'),
    import('./load/ghz.js'),
  ]);
  const callers = await openCallers(target, connections);
  const results = new Results();
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  const hideProgress = showProgress(load, results);
  const elapsedMs = await runLoad(load, callers, results, stop.signal);
  hideProgress();
  await Promise.all(callers.map((caller) => caller.close()));

  const run: Run = { name, target, load, connections, results, elapsedMs, cancelled: stop.signal.aborted };
  const report = ghzReport(run);
  const json = JSON.stringify(report, null, 2);
  console.log(flags.json ? json : summaryOf(run));
  if (output) await writeFile(output, `${json}\n`);
  if (post) {
    const ids = await postReport(report, post, project);
    console.error(`Posted as report ${ids.report} of project ${ids.project}.`);
  }
  if (results.failed > 0) process.exitCode = EXIT.error;
}

export function benchCommand(): Command {
  const count = countUpTo(MAX_COUNT);
  return adminCommand(new Command(), 'bench <rule>')
    .description('load a running cluster, and report rates and latency')
    .optionsGroup('Load:')
    .addOption(new Option('--via <way>', 'the SDK, or unary gRPC').choices(['sdk', 'grpc']).default('sdk'))
    .option('--duration <duration>', 'stop after this long (default: 10s, unless --calls is given)', durationFlag)
    .option('--calls <count>', 'stop after this many calls', count)
    .option('--rate <count>', 'calls a second (default: as many as are answered)', count)
    .option('--concurrency <count>', 'the most calls under way', countUpTo(10_000), 50)
    .option('--connections <count>', 'SDK clients or gRPC connections (default: one an address)', countUpTo(1000))
    .option('--keys <count>', 'how many keys take turns', count, 100)
    .option('--key-prefix <text>', "leads each key's number", 'bench-')
    .option('--cost <count>', 'the cost of each call', count, 1)
    .optionsGroup("Report, in ghz's format:")
    .option('--name <text>', "the report's name")
    .option('--output <file>', 'write it to this file')
    .option('--post <url>', 'post it to this ghz-web', urlFlag)
    .option('--project <id>', 'its project there (default: a new one)', count)
    .optionsGroup('Options:')
    .addHelpText(
      'after',
      `
The calls are real, and charge their keys. If any fails, the exit code is 1.
A client's token is enough, and WEIR_CLIENT_TOKEN is tried first.
${help({}, [
  'weir bench api --duration 30s',
  'weir bench api --via grpc --rate 2000 --output report.json',
  'weir bench api --post http://ghz-web:8080 --project 1',
])}`,
    )
    .action(bench);
}
