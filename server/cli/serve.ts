import { existsSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { DEFAULT_PORT } from '../../core/text/host-port.js';
import { ENVOY_READY, HEADER_NAMES, servesEnvoy } from '../config/envoy/options.js';
import type { NodeOptions } from '../options.js';
import { parseAddress } from '../support/address.js';
import { durationFlag, durationOrOff, setting, switchFlag } from './flags.js';
import './ticks.js';

const DEFAULT_RULES = 'weir.yaml';

export interface Flags extends NodeOptions {
  storeTimeout?: number;
  drain?: number;
  connectionAge?: number;
  history?: number;
  logLevel: string;
}

const ACCESS_FLAGS: readonly (readonly [flags: string, description: string])[] = [
  ['--client-token <tokens>', 'bearer tokens for services; best given as a variable'],
  ['--admin-token <tokens>', 'bearer tokens for operators and other nodes; best given as a variable'],
  ['--access <file>', 'tokens that are limited to some rules, reloaded when it changes'],
  ['--tls-cert <file>', 'serve TLS with this certificate'],
  ['--tls-key <file>', 'its private key'],
  ['--tls-ca <file>', "the authority that signs the nodes' certificates"],
  ['--tls-client-ca <file>', 'require a client certificate from this authority'],
  ['--tls-server-name <name>', "the name in other nodes' certificates"],
  ...['Redis', 'etcd'].flatMap((name) => [
    [`--${name.toLowerCase()}-ca <file>`, `the authority that signs the certificate of ${name}`] as const,
    [`--${name.toLowerCase()}-cert <file>`, `a client certificate for ${name}`] as const,
    [`--${name.toLowerCase()}-key <file>`, 'its private key'] as const,
  ]),
];

const XDS_FLAGS: readonly (readonly [flags: string, description: string])[] = [
  ['--envoy-xds <host:port>', 'an xDS server that sends its config, in place of a folder'],
  ['--envoy-xds-node <id>', 'the node id by which that server picks the config (default: default)'],
  ['--envoy-xds-metadata <pairs>', "the node's metadata, as NAME=VALUE,..."],
  ['--envoy-xds-headers <pairs>', 'headers for that server, as NAME:VALUE,...; best given as a variable'],
  ['--envoy-xds-ca <file>', 'the authority that signs the certificate of that server'],
  ['--envoy-xds-cert <file>', 'a client certificate for it'],
  ['--envoy-xds-key <file>', 'its private key'],
  ['--envoy-xds-server-name <name>', "the name in that server's certificate (default: its host)"],
];

const ENVOY_SWITCHES: readonly (readonly [name: string, description: string])[] = [
  ['xds-tls', 'use TLS to the xDS server, even with no certificates given'],
  ['merge', 'let several files add descriptors to one domain'],
  ['calendar-month', 'let a month follow the calendar, in UTC'],
  ['shadow', 'always answer OK overall'],
  ['quota', 'put every descriptor in quota mode'],
  ['headers', 'add headers for the limit, the remainder and the reset'],
  ['metadata', 'add dynamic metadata'],
  ['charge-refused', 'charge refused requests of cost 1 too'],
];

/** Named for the port, so that two nodes on one rules file have one each. */
function stateBeside(rules: string, listen: string | undefined): string {
  // A folder has one state file, whether or not its name is typed with a slash.
  const name = rules.replace(/[\\/]+$/, '');
  return `${name}.${listen === undefined ? DEFAULT_PORT : parseAddress(listen, '--listen').port}.state`;
}

/** Starts a node, which serves until a signal stops it. */
export async function runNode(flags: Flags, warnings: readonly string[] = []): Promise<void> {
  const { storeTimeout, drain, connectionAge, history, logLevel, ...options } = flags;
  // Before the start, which can take seconds: as PID 1, a process ignores a signal that it has no handler for.
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  // After a burst, V8 would put each call's objects straight in the old generation, and full collections would be frequent.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // The other commands start faster without the node's dependencies.
  const [{ startNode }, { serveLog }] = await Promise.all([import('../node.js'), import('./log.js')]);
  const log = serveLog(logLevel);
  for (const warning of warnings) log.warn(warning);
  if (servesEnvoy(options)) {
    const { warmUp } = await import('../transport/grpc/warm-up.js');
    await warmUp(log).catch((error: Error) => log.debug({ cause: error.message }, 'the warm-up failed'));
  }
  if (stop.signal.aborted) return;
  const durations = {
    storeTimeoutMs: storeTimeout,
    drainMs: drain,
    connectionAgeMs: connectionAge,
    historyMs: history,
  };
  const node = await startNode({ ...options, ...durations, log }, stop.signal);
  if (stop.signal.aborted) return node.close();
  stop.signal.addEventListener('abort', () => node.close());
  // Each full collection may make a few of Envoy's calls late, so they should be rare.
  setFlagsFromString('--heap-growing-percent=200');
  const [rule] = Object.keys(node.status().rules.limits ?? {});
  const call = JSON.stringify({ checks: [{ rule, key: 'alice' }] });
  console.log(`Weir is listening on ${node.address}${node.httpAddress ? `, HTTP on ${node.httpAddress}` : ''}`);
  const scheme = options.tlsCert && !options.plainHttp ? 'https' : 'http';
  if (node.httpAddress && (!options.openToClients || options.adminToken))
    console.log(`Dashboard: ${scheme}://${node.httpAddress}/`);
  if (rule && !options.tlsCert && !options.clientToken && !options.adminToken && !options.access)
    console.log(`Try: grpcurl -plaintext -d '${call}' ${node.address} weir.v1.LimiterService/Acquire`);
}

function serve(flags: Flags): Promise<void> {
  const rules = flags.rules || (existsSync(DEFAULT_RULES) ? DEFAULT_RULES : undefined);
  const state = flags.state || (flags.etcd ? undefined : stateBeside(`${rules ?? DEFAULT_RULES}`, flags.listen));
  return runNode({ ...flags, rules, state });
}

export function serveCommand(): Command {
  return addNodeFlags(new Command('serve').description('run a node'))
    .addHelpText(
      'after',
      `
Examples:
  weir serve --rules weir.yaml
  weir serve --rules weir.yaml --redis redis://127.0.0.1:6379 --etcd http://127.0.0.1:2379`,
    )
    .action(serve);
}

export function addNodeFlags(command: Command): Command {
  command
    .addOption(
      setting(
        '--rules <path>',
        `the rules file, or a folder of them, reloaded when it changes (default: ${DEFAULT_RULES}, if present)`,
      ),
    )
    .addOption(setting('--state <file>', 'where a node with no etcd keeps its state (default: RULES.PORT.state)'))
    .addOption(setting('--listen <host:port>', 'the gRPC address (default: 127.0.0.1:50051)'))
    .addOption(setting('--http <host:port>', 'the address for the dashboard, probes and metrics (default: none)'))
    .addOption(setting('--redis <url>', 'count in Redis: a redis, redis+sentinel or redis+cluster URL'))
    .addOption(setting('--allow-eviction [yes]', 'use a Redis that may evict counters').argParser(switchFlag))
    .addOption(
      setting('--allow-redis-move [yes]', 'join nodes that count in another Redis, to move a cluster').argParser(
        switchFlag,
      ),
    )
    .addOption(setting('--etcd <urls>', 'join a cluster through etcd; needs --redis'))
    .addOption(setting('--advertise <host:port>', 'where other nodes reach this one (default: --listen)'))
    .addOption(setting('--namespace <name>', 'leads every name in Redis and etcd (default: weir)'))
    .addOption(
      setting(
        '--store-timeout <duration>',
        'the wait for Redis or a node (default: 100ms; 8ms for Redis with an Envoy config)',
      ).argParser(durationFlag),
    )
    .addOption(
      setting('--max-keys <count>', 'the most counters in memory (default: 2000000, or what fits the heap)').argParser(
        Number,
      ),
    )
    .addOption(
      setting('--drain <duration>', 'the longest wait for clients at shutdown (default: 5s)').argParser(durationFlag),
    )
    .addOption(
      setting('--connection-age <duration>', 'when a unary caller is asked to reconnect (default: 5m)').argParser(
        durationFlag,
      ),
    )
    .addOption(
      setting('--history <duration>', 'how long history is kept, or off (default: 31d)').argParser(durationOrOff),
    )
    .addOption(
      setting('--log-level <level>', 'what to log')
        .choices(['debug', 'info', 'warn', 'error', 'silent'])
        .default('info'),
    )
    .optionsGroup('In place of envoyproxy/ratelimit:')
    .addOption(setting('--envoy-config <dir>', 'its config folder, reloaded when it changes'));
  for (const [flags, description] of XDS_FLAGS) command.addOption(setting(flags, description));
  command.addOption(
    setting('--envoy-ready <when>', 'what a node needs to be ready (default: config)').choices(ENVOY_READY),
  );
  for (const [name, description] of ENVOY_SWITCHES) {
    command.addOption(setting(`--envoy-${name} [yes]`, description).argParser(switchFlag));
  }
  command.addOption(setting('--envoy-header-names <names>', `the names of those headers (default: ${HEADER_NAMES})`));
  command.optionsGroup('Access:');
  for (const [flags, description] of ACCESS_FLAGS) command.addOption(setting(flags, description));
  return command.addOption(setting('--open [yes]', 'listen beyond loopback with no credentials').argParser(switchFlag));
}
