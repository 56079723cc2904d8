import { Command } from 'commander';
import prettyMs from 'pretty-ms';
import { type BreakerRule, type BreakerSpec, DEFAULT_FAILURE_RATE } from '../../core/breaking/rule.js';
import type { SystemSpec } from '../../core/capacity/shedding.js';
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { LEASE_LIFETIME_MS, tokensIn, worthLeasing } from '../../core/leasing/terms.js';
import { isBucket, type Limit, mostPerPeriod } from '../../core/limit.js';
import { type Rule, Rules } from '../../core/rules.js';
import { rulesJsonSchema } from '../../core/schema/document.js';
import { Domains } from '../envoy/domains.js';
import { readEnvoyFolder } from '../envoy/folder.js';
import type { EnvoyOptions } from '../envoy/options.js';
import { OwnLimits } from '../envoy/own-limits.js';
import { readRulesFile } from '../rules/file.js';
import { help } from './admin.js';
import { addEditCommands } from './edits.js';
import { setting, switchFlag } from './flags.js';
import { printable } from './output.js';

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

function describeConcurrency(name: string, { limit, perMs, shadow }: Limit): string {
  const bound = shadow ? 'shadow; refuses nothing; would admit' : 'admits';
  return `${name}: concurrency ${limit}, permits expire after ${prettyMs(perMs)}${shadow ? ',' : ';'} ${bound} at most ${limit} at once`;
}

function describeBreaker(rule: BreakerRule, spec: BreakerSpec): string {
  const window = Number.isFinite(rule.windowMs) ? prettyMs(rule.windowMs) : `the last ${rule.windowCalls} calls`;
  const rate = (part: string, what: string): string =>
    `${part} ${what} in ${window} (of ${rule.minCalls} calls or more)`;
  const trips = [
    spec.failureRate && rate(spec.failureRate, 'failures'),
    spec.slowCallRate && rate(spec.slowCallRate, `slower than ${prettyMs(rule.slowCallMs)}`),
    spec.failures && `${counted(spec.failures, 'failure')} in ${window}`,
    spec.consecutiveFailures && `${counted(spec.consecutiveFailures, 'failure')} in a row`,
  ];
  const stages = [
    `opens at ${trips.filter(Boolean).join(' or ') || rate(DEFAULT_FAILURE_RATE, 'failures')}`,
    `stays open ${prettyMs(rule.openMs)}${rule.maxOpenMs > rule.openMs ? ` to ${prettyMs(rule.maxOpenMs)}` : ''}`,
    `closes after ${rule.probesToClose} of ${counted(rule.probes, 'probe')}`,
    rule.rampUpMs > 0 && `ramps up in ${prettyMs(rule.rampUpMs)}`,
  ];
  return `breaker ${rule.name}: ${stages.filter(Boolean).join('; ')}`;
}

function describeSystem({ cpu, loadAverage, eventLoopDelay, responseTime, inFlight, rate }: SystemSpec): string {
  const bounds = [
    cpu && `${cpu} CPU`,
    loadAverage && `a load average of ${loadAverage}`,
    eventLoopDelay && `an event loop delay of ${eventLoopDelay}`,
    responseTime && `a response time of ${responseTime}`,
    inFlight !== undefined && `${counted(inFlight, 'call')} in flight`,
    rate !== undefined && `${counted(rate, 'call')} a second`,
  ].filter(Boolean);
  return `system: ${bounds.length > 0 ? `each client sheds calls above ${bounds.join(' or ')}` : 'sheds nothing'}`;
}

function describeLimit(name: string, limit: Limit): string {
  if (limit.concurrent) return describeConcurrency(name, limit);
  const per = prettyMs(limit.perMs);
  const most = mostPerPeriod(limit);
  const traits = [
    `${limit.limit} per ${per}`,
    limit.algorithm,
    isBucket(limit.algorithm) && `burst ${limit.capacity}`,
    limit.warmUpMs > 0 && `warm-up ${prettyMs(limit.warmUpMs)}`,
    limit.shadow && 'shadow',
  ];
  const leased = worthLeasing(limit, 1, 1)
    ? ` (${most + Math.ceil(tokensIn(limit, LEASE_LIFETIME_MS))} on a leased key)`
    : '';
  const bound = limit.shadow ? `refuses nothing; would admit at most ${most}` : `admits at most ${most}`;
  return `${name}: ${traits.filter(Boolean).join(', ')}; ${bound} in any ${per}${leased}`;
}

async function envoyRules({ envoyConfig, envoyMerge = false }: EnvoyOptions): Promise<Rule[]> {
  if (!envoyConfig) return [];
  const { rules } = new Domains(await readEnvoyFolder(envoyConfig, envoyMerge));
  return rules.filter((rule) => !(rule instanceof OwnLimits));
}

async function check(file: string | undefined, options: EnvoyOptions): Promise<void> {
  if (file === undefined && !options.envoyConfig) throw invalid('give a rules file, or --envoy-config DIR');
  const written = file === undefined ? {} : await readRulesFile(file);
  const { limits, breakers, document } = new Rules(written, await envoyRules(options));
  const lines = [...limits].flatMap(([name, rule]) => [
    describeLimit(name, rule.base),
    ...[...rule.overrides].map(([key, limit]) => describeLimit(`  key ${quote(key)}`, limit)),
  ]);
  for (const [name, rule] of breakers) lines.push(describeBreaker(rule, document.breakers![name]!));
  if (document.system) lines.push(describeSystem(document.system));
  const total = counted(limits.size, 'rule') + (breakers.size > 0 ? `, ${counted(breakers.size, 'breaker')}` : '');
  console.log(printable([...lines, `OK: ${total}`].join('\n')));
}

export function rulesCommand(): Command {
  const rules = new Command('rules').description('check a rules file; read and edit the rules of a running cluster');
  rules
    .command('check [file]')
    .description('check a rules file, and print what each rule admits, when breakers open and when clients shed')
    .addOption(setting('--envoy-config <dir>', 'check a config folder of envoyproxy/ratelimit'))
    .addOption(setting('--envoy-merge [yes]', 'let several files add descriptors to one domain').argParser(switchFlag))
    .action(check);
  rules
    .command('schema')
    .description('print the JSON Schema of the rules file')
    .action(() => console.log(JSON.stringify(rulesJsonSchema(), null, 2)));
  addEditCommands(rules);
  return rules.addHelpText(
    'afterAll',
    help({ conflict: 'a conflict with another edit', no: 'diff found changes' }, [
      'weir rules check weir.yaml',
      'weir rules override api acme --limit 1000 --burst 2000',
      'weir rules get > now.yaml && $EDITOR now.yaml && weir rules apply now.yaml',
      'weir rules history',
      'weir rules rollback',
    ]),
  );
}
