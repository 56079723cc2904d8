// `weir top --since`.
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import type { GetHistoryResponse, HistoryEvent, KeyHistory, RuleHistory } from '../../proto/gen/weir/v1/history.js';
import { sumsOf } from '../stats/counts.js';
import type { AdminFlags } from './admin.js';
import { ask } from './ask.js';
import { counted, print, span } from './output.js';
import { table } from './table.js';
import { localTime, parseTime } from './times.js';
import { figure, keyCell, percent, trend } from './top-cells.js';

const TREND_POINTS = 30;
/** Finer than the trend, so that a rule's refusals are dated to the minute in a range of a few hours. */
const POINTS = 300;
/** A day by the minute. */
const JSON_POINTS = 1500;
const JSON_EVENTS = 500;
const ROWS = 10;
/** A count that may be short by more than this part is marked. */
const EXACT_ENOUGH = 0.05;

export interface PastFlags extends AdminFlags {
  since?: string;
  until?: string;
  search?: string;
  rule?: string;
  rows?: number;
}

/** When the series first and last had anything, by the step. */
function when(counts: readonly number[], { sinceMs, untilMs, stepMs }: GetHistoryResponse): string {
  const [first, last] = [counts.findIndex(Boolean), counts.findLastIndex(Boolean)];
  if (first < 0) return '-';
  const times = [sinceMs + first * stepMs, Math.min(untilMs, sinceMs + (last + 1) * stepMs)];
  const oneDay = localTime(sinceMs, 'minute').slice(0, 10) === localTime(untilMs - 1, 'minute').slice(0, 10);
  return times.map((time) => localTime(time, 'minute').slice(oneDay ? 11 : 5)).join(' to ');
}

/** Adds neighbours up, to fit a trend. */
function coarser(counts: readonly number[]): number[] {
  const width = Math.ceil(counts.length / TREND_POINTS);
  return Array.from({ length: Math.ceil(counts.length / width) }, (_, i) =>
    counts.slice(i * width, (i + 1) * width).reduce((a, b) => a + b, 0),
  );
}

function ruleRow(series: RuleHistory, history: GetHistoryResponse): string[] {
  const { allowed, refused, shadowed, degraded } = sumsOf(series);
  const calls = series.allowed.map((count, i) => count + series.refused[i]!);
  const refusals = series.refused.map((count, i) => count + series.shadowed[i]!);
  const counts = [allowed, refused, shadowed, degraded].map(figure);
  return [
    series.rule,
    ...counts,
    percent(refused / (allowed + refused)),
    when(refusals, history),
    trend(coarser(calls)),
  ];
}

function eventRow({ atMs, kind, action, rule, key, cause, author }: HistoryEvent): string[] {
  const subject = [rule, key && keyCell(rule, key)].filter(Boolean).join(' ');
  return [localTime(atMs, 'second'), `${kind} ${action}`, subject || '-', author || '-', cause];
}

function report(history: GetHistoryResponse, asked: number): string {
  const { sinceMs, untilMs, nowMs, retentionMs, rules, ruleCount, events, eventCount, eventsLeftOut } = history;
  const kept = `History is kept for ${span(retentionMs)}.`;
  if (sinceMs === untilMs) return `Nothing is known of that time. ${kept}`;
  const section = (heading: string[], rows: string[][]): string[] =>
    rows.length === 0 ? [] : ['', table([heading, ...rows])];
  let rough = false;
  const keyRows = (keys: KeyHistory[], weigh: (key: KeyHistory) => number, last: 'refused' | 'shadowed'): string[][] =>
    keys.map((each) => {
      const mark = each.missed > EXACT_ENOUGH * weigh(each) ? '+' : '';
      rough ||= mark !== '';
      const counts = [each.allowed, each[last]].map((count) => figure(count) + (count > 0 ? mark : ''));
      return [keyCell(each.rule, each.key), each.rule, ...counts];
    });
  const { allowed, refused, degraded } = sumsOf(history.total!);
  const range = [sinceMs, untilMs].map((time) => localTime(time, 'minute')).join(' to ');
  const unlisted = [
    ...(ruleCount > rules.length ? [counted(ruleCount - rules.length, 'more rule')] : []),
    ...(eventCount > events.length ? [counted(eventCount - events.length, 'earlier event')] : []),
  ];
  const tables = [
    ...section(
      ['RULE', 'ALLOWED', 'REFUSED', 'SHADOWED', 'DEGRADED', 'REFUSED %', 'REFUSALS', 'CALLS'],
      rules.map((series) => ruleRow(series, history)),
    ),
    ...section(
      ['MOST REFUSED KEY', 'RULE', 'ALLOWED', 'REFUSED'],
      keyRows(history.mostRefusedKeys, (key) => key.refused, 'refused'),
    ),
    ...section(
      ['KEY THAT WOULD BE REFUSED', 'SHADOW RULE', 'ALLOWED', 'WOULD BE REFUSED'],
      keyRows(history.mostShadowedKeys, (key) => key.shadowed, 'shadowed'),
    ),
    ...section(
      ['BUSIEST KEY', 'RULE', 'ALLOWED', 'REFUSED'],
      keyRows(history.busiestKeys, (key) => key.allowed + key.refused, 'refused'),
    ),
    ...section(['TIME', 'EVENT', 'OF', 'BY', 'CAUSE'], events.map(eventRow)),
  ];
  const notes = [
    rough && 'A count with + is a least value: the key was not always among the heaviest.',
    unlisted.length > 0 && `Not shown: ${unlisted.join(' and ')}. See --rows, --rule and --search.`,
    eventsLeftOut > 0 && `There was no room to keep ${counted(eventsLeftOut, 'event')}.`,
    history.lateNodes.length > 0 && `The latest counts of ${history.lateNodes.join(', ')} are not stored yet.`,
    (asked < 0 ? nowMs + asked : asked || nowMs) < nowMs - retentionMs && kept,
  ].filter(Boolean);
  return [
    `${range}  ${figure(allowed)} allowed, ${figure(refused)} refused${degraded > 0 ? `, ${figure(degraded)} degraded` : ''}`,
    ...(rules.length === 0 ? ['', 'No checks in that time.'] : []),
    ...tables,
    ...(notes.length > 0 ? ['', ...notes] : []),
  ].join('\n');
}

export async function showPast(flags: PastFlags): Promise<void> {
  const now = Date.now();
  const { since, until, rows = ROWS, json } = flags;
  const sinceMs = since === undefined ? 0 : parseTime(since, '--since', now);
  if (since !== undefined && sinceMs === 0) throw new Error('--since must be before now');
  const untilMs = until === undefined ? 0 : parseTime(until, '--until', now, sinceMs > 0 ? sinceMs : undefined);
  const request = {
    ...{ sinceMs, untilMs, rule: flags.rule ?? '', search: flags.search ?? '', kinds: [], pageToken: '' },
    ...{ points: json ? JSON_POINTS : POINTS, rules: rows, keys: rows },
    events: flags.rows ?? (json ? JSON_EVENTS : 2 * ROWS),
  };
  const history = await ask(flags, Admin.getHistory, request);
  if (history.retentionMs === 0) throw new Error('history is turned off; see weir serve --history');
  print(flags, history, () => report(history, sinceMs));
}
