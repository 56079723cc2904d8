import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import prettyMs from 'pretty-ms';
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import type { BreakerStats, GetStatsResponse, KeyStats, RuleStats } from '../../proto/gen/weir/v1/stats.js';
import { adminCommand, EXIT, exitCodeOf, help } from './admin.js';
import { ask } from './ask.js';
import { withOpenKeys } from './breakers.js';
import { countUpTo } from './flags.js';
import { counted, printable } from './output.js';
import { table } from './table.js';
import { figure, keyCell, percent, trend } from './top-cells.js';
import { type PastFlags, showPast } from './top-history.js';

const REFRESH_MS = 1000;
const TREND_SECONDS = 30;
/** A rule's rates are the mean of so many seconds. */
const RATE_SECONDS = 3;
const MOST_ROWS = 100;
const [HOME, CLEAR_LINE, CLEAR_REST] = ['\x1b[H', '\x1b[K', '\x1b[J'];

interface TopFlags extends PastFlags {
  once?: boolean;
}

const rateOf = (series: readonly number[]): number =>
  series.slice(-RATE_SECONDS).reduce((sum, count) => sum + count, 0) / RATE_SECONDS;
const nameOf = ({ name, key }: BreakerId): string => (key === '' ? name : `${name} ${keyCell(name, key)}`);

function ruleRow({ rule, allowed, refused, degraded }: RuleStats): string[] {
  const calls = allowed.map((count, i) => count + refused[i]!);
  const rates = [allowed, refused, degraded].map((series) => figure(rateOf(series)));
  return [rule, ...rates, percent(rateOf(refused) / rateOf(calls)), trend(calls)];
}

function keyRow({ rule, key, allowedPerSecond, refusedPerSecond }: KeyStats): string[] {
  return [keyCell(rule, key), rule, figure(allowedPerSecond), figure(refusedPerSecond)];
}

function stateCell({ state, openKeys, openClients }: BreakerStats): string {
  const own = openClients.length > 0 ? `${state}, open in ${keyCell('', openClients.join(', '))}` : state;
  return withOpenKeys(own, openKeys);
}

function shadowedRow({ rule, key, shadowedPerSecond }: KeyStats): string[] {
  return [keyCell(rule, key), rule, figure(shadowedPerSecond)];
}

function screenOf(stats: GetStatsResponse, most: number): string {
  const { untilMs, nodes, silentNodes, rules, busiestKeys, mostRefusedKeys, breakers, transitions } = stats;
  const { allowed, refused, degraded } = stats.total!;
  const section = (heading: string[], rows: string[][]): string[] =>
    rows.length === 0 ? [] : ['', table([heading, ...rows.slice(0, most)])];
  const rates = ['ALLOWED/S', 'REFUSED/S'];
  const traffic = `${figure(rateOf(allowed))} allowed/s, ${figure(rateOf(refused))} refused/s`;
  return [
    `${new Date(untilMs).toTimeString().slice(0, 8)}  ${counted(nodes, 'node')}, ${traffic}`,
    ...(rateOf(degraded) > 0 ? [`Degraded: ${figure(rateOf(degraded))} decisions/s are made without the store.`] : []),
    ...(silentNodes.length > 0 ? [`No answer from ${silentNodes.join(', ')}; that traffic is missing.`] : []),
    ...(rules.length === 0 ? ['', `No checks in the last ${TREND_SECONDS} s.`] : []),
    ...section(['RULE', ...rates, 'DEGRADED/S', 'REFUSED', `LAST ${TREND_SECONDS} S`], rules.map(ruleRow)),
    ...section(['BUSIEST KEY', 'RULE', ...rates], busiestKeys.map(keyRow)),
    ...section(['MOST REFUSED KEY', 'RULE', ...rates], mostRefusedKeys.map(keyRow)),
    ...section(['WOULD BE REFUSED', 'RULE', 'SHADOWED/S'], stats.mostShadowedKeys.map(shadowedRow)),
    ...section(
      ['BREAKER', 'STATE', 'CALLS', 'FAILING', 'CHANGED'],
      breakers.map((each) => {
        const { breaker, calls, failureRate } = each;
        const last = transitions.find(
          (change) => change.breaker!.name === breaker!.name && change.breaker!.key === breaker!.key,
        );
        const ago = last && prettyMs(Math.max(1000, untilMs - last.atMs), { compact: true });
        return [
          nameOf(breaker!),
          stateCell(each),
          figure(calls),
          calls > 0 ? percent(failureRate) : '-',
          ago ? `${ago} ago` : '-',
        ];
      }),
    ),
  ].join('\n');
}

/** Paints over the last screen, since clearing it first would flicker. */
function paint(text: string): void {
  const { stdout } = process;
  const lines = printable(text)
    .split('\n')
    .slice(0, (stdout.rows || MOST_ROWS) - 1);
  const fitted = lines.map((line) => `${line.slice(0, (stdout.columns || 200) - 1)}${CLEAR_LINE}\n`);
  stdout.write(HOME + fitted.join('') + CLEAR_REST);
}

async function top(flags: TopFlags): Promise<void> {
  if (flags.since !== undefined || flags.until !== undefined) return showPast(flags);
  if (flags.search !== undefined) throw new Error('--search needs --since');
  const live = process.stdout.isTTY && !flags.once && !flags.json;
  const look = async (): Promise<string> => {
    // Four tables share the screen, each with a heading and a blank line.
    const fitting = Math.min(MOST_ROWS, Math.max(2, Math.floor(((process.stdout.rows || 0) - 11) / 4)));
    const rows = flags.rows ?? (live ? fitting : 10);
    const request = {
      seconds: TREND_SECONDS,
      rules: rows,
      keys: rows,
      rule: flags.rule ?? '',
      local: false,
      patterns: [],
    };
    const stats = await ask(flags, Admin.getStats, request);
    return flags.json ? JSON.stringify(stats, null, 2) : screenOf(stats, rows);
  };
  const first = await look();
  if (!live) return console.log(printable(first));
  // What the terminal showed scrolls away, and is not painted over.
  process.stdout.write('\n'.repeat(process.stdout.rows || 0));
  for (let screen = first; ; ) {
    paint(screen);
    await sleep(REFRESH_MS);
    screen = await look().catch((error: Error) => {
      if (exitCodeOf(error) !== EXIT.later) throw error;
      return `${error.message}\nTrying again.`;
    });
  }
}

export function topCommand(): Command {
  return adminCommand(new Command('weir'), 'top')
    .description('watch the busiest rules and keys, and the breakers, or see their past')
    .option('--once', 'print once and exit, as with --json or in a pipe')
    .option('--since <time>', 'print the history from then: 1h, 14:05, "yesterday 9am" or 2026-03-31T14:05Z')
    .option('--until <time>', 'and up to then (default: now)')
    .option('--search <text>', 'with --since, only the keys and events that hold these words')
    .option('--rule <name>', 'only this rule and its keys')
    .option(
      '--rows <count>',
      'the most rows in each table (default: what fits, or 10 if printed once)',
      countUpTo(MOST_ROWS),
    )
    .addHelpText('after', "\nCtrl-C ends it. Keys' rates are over the last 5 to 10 s.")
    .addHelpText(
      'after',
      help({}, [
        'weir top --address weir.internal:50051',
        'weir top --rule login --once',
        'weir top --since 1h',
        'weir top --since 14:00 --until 14:30 --search acme',
        "weir top --json | jq '.mostRefusedKeys[0]'",
      ]),
    )
    .action(top);
}
