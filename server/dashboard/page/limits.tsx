import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { PERIOD_NAMES } from '../../../core/limits/calendar.js';
import { algorithmOf } from '../../../core/limits/limit.js';
import type { RuleSpec } from '../../../core/rules/rules.js';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import type { RuleStats } from '../../../proto/gen/weir/v1/stats.js';
import { amount, counted, timeOfDay, visible } from './format.js';
import { Card } from './parts.js';
import { Plot } from './plot.js';
import { RULES, recent, SECONDS, type Snapshot } from './snapshot.js';

const MOST_CHARTS = 8;
const QUIET: number[] = Array(SECONDS).fill(0);

function describe(spec: RuleSpec, leftOut: number): string {
  const overrides = leftOut + Object.keys(spec.overrides ?? {}).length;
  const plans = Object.keys(spec.plans ?? {}).length;
  const terms =
    spec.concurrency === undefined
      ? [
          `${amount(spec.limit!)} per ${spec.resets ? PERIOD_NAMES[spec.resets] : spec.per} for each key`,
          spec.burst ? `burst ${amount(spec.burst)}` : algorithmOf(spec),
        ]
      : [`${amount(spec.concurrency)} at once for each key`];
  return [
    ...terms,
    plans > 0 && counted(plans, 'plan'),
    overrides > 0 && counted(overrides, 'override'),
    spec.shadow && 'shadow',
  ]
    .filter(Boolean)
    .join(' · ');
}

interface LimitProps {
  name: string;
  /** A rule of a policy or of Envoy's config has none. */
  spec: RuleSpec | undefined;
  /** The overrides that `spec` lacks. */
  leftOut: number;
  series: RuleStats | undefined;
  untilMs: number;
  edited: boolean;
  /** The stats were cut off, so a rule with no series may have traffic. */
  cut: boolean;
  onEdit(): void;
}

function Limit({ name, spec, leftOut, series, untilMs, edited, cut, onEdit }: LimitProps): JSX.Element {
  const [index, setIndex] = useState<number>();
  const { allowed = QUIET, refused = QUIET } = series ?? {};
  const terms = useMemo(() => (spec ? describe(spec, leftOut) : 'Set outside limits'), [spec, leftOut]);
  const rate = (values: number[]): string => `${amount(index === undefined ? recent(values) : (values[index] ?? 0))}/s`;
  const aside = spec && (
    <>
      {edited && (
        <span class="badge muted" title="Differs from the rules file">
          edited
        </span>
      )}
      <button type="button" class="quiet" aria-label={`Edit limit ${name}`} onClick={onEdit}>
        Edit
      </button>
    </>
  );
  return (
    <Card title={visible(name)} aside={aside}>
      <p class="muted small clip terms">{terms}</p>
      {series === undefined && cut ? (
        <p class="empty">Not among the {RULES} busiest rules.</p>
      ) : (
        <>
          <p class="row small legend">
            <span class="dot allowed">
              <b>{rate(allowed)}</b> allowed
            </span>
            <span class={series?.refused.some(Boolean) ? 'dot refused' : 'dot muted'}>
              <b>{rate(refused)}</b> refused
            </span>
            <span class="muted grow number">
              {index === undefined ? !series && 'No calls' : timeOfDay(untilMs - (allowed.length - 1 - index) * 1000)}
            </span>
          </p>
          <Plot allowed={allowed} refused={refused} onPoint={setIndex} />
        </>
      )}
    </Card>
  );
}

export function Limits({ stats, rules, onEdit }: Snapshot & { onEdit(id: RuleId): void }): JSX.Element {
  const [filter, setFilter] = useState('');
  const specs = new Map(Object.entries(rules.document.limits ?? {}));
  const series = new Map(stats.rules.map((each) => [each.rule, each]));
  const names = [...new Set([...series.keys(), ...specs.keys()])];
  const matching = names.filter((name) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  // The busiest are chosen, and stand by name so that they keep their places. Idle ones come last.
  const shown = matching
    .slice(0, MOST_CHARTS)
    .sort((a, b) => Number(series.has(b)) - Number(series.has(a)) || a.localeCompare(b));
  if (names.length === 0) {
    return (
      <Card title="Limits">
        <p class="empty">No limits yet. Add one to the rules file, and its chart appears here.</p>
      </Card>
    );
  }
  return (
    <div class="charts">
      {(names.length > MOST_CHARTS || filter !== '') && (
        <p class="row">
          <input
            type="search"
            aria-label="Find a rule"
            placeholder="Find a rule"
            value={filter}
            onInput={(event) => setFilter(event.currentTarget.value)}
          />
          <span class="muted">
            {shown.length} of {counted(names.length, 'rule')}
            {matching.length > shown.length && ', the busiest'}
          </span>
        </p>
      )}
      <div class="limits">
        {shown.map((name) => (
          <Limit
            key={name}
            name={name}
            spec={specs.get(name)}
            leftOut={rules.leftOut.get(name) ?? 0}
            series={series.get(name)}
            untilMs={stats.untilMs}
            edited={rules.edited.some((id) => id.section === 'limits' && id.name === name)}
            cut={series.size >= RULES}
            onEdit={() => onEdit({ section: 'limits', name })}
          />
        ))}
      </div>
    </div>
  );
}
