// The live figures and those of a past range, in one shape, so that the same cards show both.
import type { EventMark, HistoryEvent, KeyHistory, RuleHistory } from '../../../proto/gen/weir/v1/history.js';
import type { GetStatsResponse, KeyStats } from '../../../proto/gen/weir/v1/stats.js';
import { amount, exact, sum } from './format.js';
import type { History } from './history.js';

/** A live rate is steadied over so many seconds. */
const RATE_SECONDS = 3;
/** A count that may be short by more than this is shown as a lower bound. */
const CLOSE_ENOUGH = 0.05;

export type Series = RuleHistory;
export type Ranking = 'calls' | 'refused' | 'shadowed';
export type KeyRow = KeyHistory;

export interface Traffic {
  /** Live figures are rates. Those of a range are counts, since an average over hours would hide a burst. */
  readonly live: boolean;
  readonly sinceMs: number;
  readonly untilMs: number;
  readonly stepMs: number;
  readonly total: Series;
  /** Trouble first. */
  readonly rules: readonly Series[];
  readonly keys: Readonly<Record<Ranking, readonly KeyRow[]>>;
  readonly marks: readonly EventMark[];
  /** The newest of those that are marked. */
  readonly events: readonly HistoryEvent[];
}

export function liveTraffic(stats: GetStatsResponse, history: History | undefined): Traffic {
  const row = (each: KeyStats): KeyRow => ({
    rule: each.rule,
    key: each.key,
    allowed: each.allowedPerSecond,
    refused: each.refusedPerSecond,
    shadowed: each.shadowedPerSecond,
    missed: 0,
  });
  const sinceMs = stats.untilMs - 1000 * stats.total!.allowed.length;
  const events = history?.events.filter(({ atMs }) => atMs >= sinceMs) ?? [];
  return {
    live: true,
    sinceMs,
    untilMs: stats.untilMs,
    stepMs: 1000,
    total: stats.total!,
    rules: stats.rules,
    keys: {
      calls: stats.busiestKeys.map(row),
      refused: stats.mostRefusedKeys.map(row),
      shadowed: stats.mostShadowedKeys.map(row),
    },
    marks: events.map(({ atMs, kind, rule }) => ({ atMs, kind, rule, count: 1 })),
    events,
  };
}

/** Undefined if history holds nothing of the range. */
export function pastTraffic(history: History): Traffic | undefined {
  const { sinceMs, untilMs, stepMs, total, rules, marks, events } = history;
  if (!total?.allowed.length) return undefined;
  const keys = { calls: history.busiestKeys, refused: history.mostRefusedKeys, shadowed: history.mostShadowedKeys };
  return { live: false, sinceMs, untilMs, stepMs, total, rules, keys, marks, events };
}

/** The rate now, or the count over the range. */
export function figureOf({ live }: Traffic, counts: readonly number[] = []): number {
  return live ? sum(counts.slice(-RATE_SECONDS)) / RATE_SECONDS : sum(counts);
}

export function figureText({ live }: Traffic, figure: number): string {
  return live ? `${amount(figure)}/s` : exact(figure);
}

export function countBy(row: KeyRow, by: Ranking): number {
  return by === 'calls' ? row.allowed + row.refused : row[by];
}

export function keyFigure(traffic: Traffic, row: KeyRow, by: Ranking): string {
  const figure = countBy(row, by);
  return `${row.missed > CLOSE_ENOUGH * figure ? '≥ ' : ''}${figureText(traffic, figure)}`;
}
