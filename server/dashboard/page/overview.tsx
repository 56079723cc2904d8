// The top of the page, which answers: is anything wrong, and for whom?
import type { JSX } from 'preact';
import { Chart } from './chart.js';
import { amount, counted, exact, percent, sum, visible } from './format.js';
import type { RuleKey } from './key-text.js';
import { TopKeys } from './keys.js';
import { Figure, Notice } from './parts.js';
import { queryOf } from './range.js';
import { RangeLink } from './range-picker.js';
import type { Snapshot } from './snapshot.js';
import { minute, period } from './times.js';
import { figureOf, type Series, type Traffic } from './traffic.js';

const DEGRADED_SECONDS = 5;
/** As long as the lists of keys look back. */
const TROUBLE_SECONDS = 10;
const MOST_LINES = 3;
/** A step stands out at so many times the mean. */
const PEAK = 3;

export function Banner({ status, stats }: Snapshot): JSX.Element | null {
  const problems = [...status.problems];
  if (stats.total?.degraded.slice(-DEGRADED_SECONDS).some(Boolean)) {
    problems.push('Some decisions of the last seconds were made without the store.');
  }
  if (stats.silentNodes.length > 0) problems.push(`The charts lack the traffic of ${stats.silentNodes.join(', ')}.`);
  if (problems.length === 0) return null;
  return (
    <Notice tone="warn" title="Degraded.">
      {problems.map((problem) => (
        <span key={problem} class="item">
          {problem}
        </span>
      ))}
    </Notice>
  );
}

type Column = 'refused' | 'shadowed';

function countOf({ live }: Traffic, counts: readonly number[]): number {
  return sum(live ? counts.slice(-TROUBLE_SECONDS) : counts);
}

/** The rules that have any such decisions, the worst first. */
function rulesWith(traffic: Traffic, column: Column): Series[] {
  const count = (series: Series): number => countOf(traffic, series[column]);
  return traffic.rules.filter((series) => count(series) > 0).sort((a, b) => count(b) - count(a));
}

/** From the first step that has any to the last, and the worst step if it stands out. */
function When({ traffic: { sinceMs, untilMs, stepMs }, counts }: { traffic: Traffic; counts: number[] }): JSX.Element {
  const from = sinceMs + stepMs * counts.findIndex(Boolean);
  const to = Math.min(untilMs, sinceMs + stepMs * (counts.findLastIndex(Boolean) + 1));
  const most = Math.max(...counts);
  const worst = sinceMs + stepMs * counts.indexOf(most);
  return (
    <>
      <RangeLink query={queryOf(from, to)}>{period(from, to)}</RangeLink>
      {most > (PEAK * sum(counts) * stepMs) / (to - from) && (
        <>
          , most at <RangeLink query={queryOf(worst, worst + stepMs)}>{minute(worst)}</RangeLink>
        </>
      )}
    </>
  );
}

interface LineProps {
  traffic: Traffic;
  series: Series;
  column: Column;
  onInspect(id: RuleKey): void;
}

function Line({ traffic, series, column, onInspect }: LineProps): JSX.Element {
  const count = countOf(traffic, series[column]);
  const share = percent(count, countOf(traffic, series.allowed) + countOf(traffic, series.refused));
  return (
    <li class={`dot ${column}`}>
      <span>
        <b>{visible(series.rule)}</b>{' '}
        {traffic.live ? (
          `${column === 'refused' ? 'refuses' : 'would refuse'} ${share} of its calls`
        ) : (
          <>
            {column === 'refused' ? 'refused' : 'would have refused'} {exact(count)} ({share}) from{' '}
            <When traffic={traffic} counts={series[column]} />
          </>
        )}
        {traffic.keys[column].some(({ rule }) => rule === series.rule) && ': '}
        <TopKeys traffic={traffic} rule={series.rule} by={column} onInspect={onInspect} />
      </span>
    </li>
  );
}

function openBreakers({ breakers }: Snapshot): string[] {
  return [...new Set(breakers.filter(({ state }) => state.endsWith('open')).map(({ breaker }) => breaker!.name))];
}

interface OverviewProps {
  snapshot: Snapshot;
  traffic: Traffic;
  /** In the live view, the last hour. */
  earlier: Traffic | undefined;
  onInspect(id: RuleKey): void;
}

function headline({ snapshot, traffic }: OverviewProps): string {
  const refusing = rulesWith(traffic, 'refused').length;
  if (!traffic.live) {
    const what = refusing > 0 ? `${counted(refusing, 'rule')} refused calls` : 'Nothing was refused';
    return `${what} from ${period(traffic.sinceMs, traffic.untilMs)}`;
  }
  const open = openBreakers(snapshot);
  const are = (count: number, noun: string): string => `${counted(count, noun)} ${count === 1 ? 'is' : 'are'}`;
  const troubles = [
    refusing > 0 && `${are(refusing, 'rule')} refusing calls`,
    open.length > 0 &&
      `${open.length === 1 ? `The breaker ${visible(open[0]!)} is` : are(open.length, 'breaker')} open`,
  ];
  const calm = traffic.total.allowed.some(Boolean) ? 'Nothing is being refused' : 'No calls in the last two minutes';
  const doubt = snapshot.stats.silentNodes.length > 0 ? ' on the nodes that answer' : '';
  return troubles.filter(Boolean).join(' · ') || calm + doubt;
}

function Totals({ snapshot, traffic }: OverviewProps): JSX.Element {
  const { live, total } = traffic;
  const [allowed, refused] = [figureOf(traffic, total.allowed), figureOf(traffic, total.refused)];
  const [text, unit] = live ? [amount, '/s'] : [exact, ''];
  const degraded = sum(total.degraded);
  return (
    <dl class="figures" aria-label="Totals">
      <Figure label="Allowed" value={text(allowed)} note={unit} tone="allowed" />
      <Figure
        label="Refused"
        value={text(refused)}
        note={[unit, refused > 0 && percent(refused, allowed + refused)].filter(Boolean).join(' · ')}
        tone={refused > 0 ? 'refused' : undefined}
      />
      {live ? (
        <Figure label="Clients" value={amount(snapshot.status.clients)} note="connected" />
      ) : (
        <Figure label="Without the store" value={exact(degraded)} tone={degraded > 0 ? 'warn' : undefined} />
      )}
    </dl>
  );
}

export function Overview(props: OverviewProps): JSX.Element {
  const { traffic, earlier, onInspect } = props;
  const [refusing, shadowing] = [rulesWith(traffic, 'refused'), rulesWith(traffic, 'shadowed')];
  const worstKey = (of: Traffic, rule: string): string | undefined =>
    of.keys.refused.find((each) => each.rule === rule)?.key;
  // A rule that still refuses the same key has its line already.
  const isNews = ({ rule }: Series): boolean =>
    !refusing.some((each) => each.rule === rule) || worstKey(earlier!, rule) !== worstKey(traffic, rule);
  const before = earlier ? rulesWith(earlier, 'refused').filter(isNews) : [];
  const lines = (of: Traffic, rules: Series[], column: Column, most: number): JSX.Element[] =>
    rules
      .slice(0, most)
      .map((series) => (
        <Line key={column + series.rule} traffic={of} series={series} column={column} onInspect={onInspect} />
      ));
  return (
    <section class="card overview" aria-label="Overview">
      <div class="stack">
        <div class="stack tight">
          <h2 class="headline">{headline(props)}</h2>
          <ul class="troubles">
            {lines(traffic, refusing, 'refused', MOST_LINES)}
            {lines(traffic, shadowing, 'shadowed', Math.max(1, MOST_LINES - refusing.length))}
          </ul>
          {earlier && before.length > 0 && (
            <>
              <p class="muted small">Earlier in the last hour</p>
              <ul class="troubles">{lines(earlier, before, 'refused', Math.max(1, MOST_LINES - refusing.length))}</ul>
            </>
          )}
        </div>
        <Totals {...props} />
      </div>
      <div class="total">
        <Chart traffic={traffic} series={traffic.total} />
      </div>
    </section>
  );
}
