import type { JSX } from 'preact';
import { span } from './format.js';
import type { History } from './history.js';
import type { Polled } from './hooks.js';
import { timeOf } from './range.js';
import { minute, moment } from './times.js';

function gapsOf({ asked, nowMs, retentionMs, lateNodes }: History, live: boolean): string[] {
  if (retentionMs === 0) return ['History is turned off, so only the last two minutes can be shown.'];
  if (live) return [];
  const [since, until, oldest] = [timeOf(asked.sinceMs, nowMs), timeOf(asked.untilMs, nowMs), nowMs - retentionMs];
  const kept = `History is kept for ${span(retentionMs)}`;
  if (until <= oldest) return [`${kept}, so it does not reach back to this range.`];
  if (since > nowMs) return ['This range has not begun.'];
  return [
    since < oldest && `${kept}, so it does not reach back before ${minute(oldest)}.`,
    lateNodes.length > 0 && `The latest counts of ${lateNodes.join(', ')} are not stored yet, and so are missing.`,
  ].filter((gap) => gap !== false);
}

/** Says what history cannot show, so that a gap is never taken for calm. */
export function HistoryNote({ value, error, at, live }: Polled<History> & { live: boolean }): JSX.Element | null {
  const gaps = value ? gapsOf(value, live) : [];
  // The node's own message begins alike.
  const cause = error?.message.replace(/^cannot read the history: /, '');
  if (error) gaps.unshift(`Cannot read history: ${cause}.${value ? ` It is shown as of ${moment(at!)}.` : ''}`);
  else if (!value && !live) gaps.push('Reading history…');
  if (gaps.length === 0) return null;
  return (
    <p class={live ? 'muted small' : `notice ${error ? 'bad' : 'muted'}`} role="note">
      <span>{gaps.join(' ')}</span>
    </p>
  );
}
