import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { PERIOD_NAMES } from '../../../core/limits/calendar.js';
import { algorithmOf } from '../../../core/limits/limit.js';
import type { RuleSpec } from '../../../core/rules/rules.js';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { Chart } from './chart.js';
import { amount, counted, visible } from './format.js';
import type { RuleKey } from './key-text.js';
import { TopKeys } from './keys.js';
import { List } from './list.js';
import { Card } from './parts.js';
import { mayEdit } from './rights.js';
import { RULES, type RulesInForce, type Snapshot } from './snapshot.js';
import { figureOf, type Series, type Traffic } from './traffic.js';

const CHARTS = 6;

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

interface LimitsProps extends Snapshot {
  traffic: Traffic;
  onEdit(id: RuleId): void;
  onInspect(id: RuleKey): void;
}

function Limit({ name, traffic, status, rules, onEdit, onInspect }: LimitsProps & { name: string }): JSX.Element {
  const { limits = {}, policies = {} } = rules.document;
  const spec = Object.hasOwn(limits, name) ? limits[name] : undefined;
  const series = traffic.rules.find(({ rule }) => rule === name);
  const leftOut = rules.leftOut.get(name) ?? 0;
  const terms = useMemo(() => spec && describe(spec, leftOut), [spec, leftOut]);
  const aside = (
    <>
      {traffic.live && figureOf(traffic, series?.degraded) > 0 && (
        <span class="badge warn" title="Deciding without the store">
          degraded
        </span>
      )}
      {rules.edited.some((id) => id.section === 'limits' && id.name === name) && (
        <span class="badge muted" title="Differs from the rules file">
          edited
        </span>
      )}
      {spec && mayEdit(status, name) && (
        <button
          type="button"
          class="quiet"
          aria-label={`Edit limit ${name}`}
          onClick={() => onEdit({ section: 'limits', name })}
        >
          Edit
        </button>
      )}
    </>
  );
  return (
    <Card title={visible(name)} aside={aside}>
      <p class="muted small clip terms">
        {terms ?? (Object.hasOwn(policies, name) ? "A policy's deny list" : 'Set outside limits, or since removed')}
      </p>
      {series === undefined && traffic.rules.length >= RULES ? (
        <p class="empty">Not among the {RULES} rules with the most trouble or traffic.</p>
      ) : (
        <Chart traffic={traffic} series={series} rule={name} shadow={Boolean(spec?.shadow)} />
      )}
      {traffic.keys.shadowed.some(({ rule }) => rule === name) && (
        <p class="small would-refuse">
          <span class="muted">Would refuse</span>{' '}
          <TopKeys traffic={traffic} rule={name} by="shadowed" onInspect={onInspect} />
        </p>
      )}
    </Card>
  );
}

/** Lower is worse. */
function rankOf(series: Series | undefined): number {
  if (!series) return Number.MAX_SAFE_INTEGER;
  return [series.refused, series.degraded, series.shadowed, [1]].findIndex((counts) => counts.some(Boolean));
}

/** The node's order decides each rule's page. There, rules that fare alike stand by name, and so keep their places. */
function inOrder({ rules: busy }: Traffic, rules: RulesInForce): string[] {
  const series = new Map(busy.map((each) => [each.rule, each]));
  const names = [...new Set([...series.keys(), ...Object.keys(rules.document.limits ?? {}).sort()])];
  return names
    .map((name, i) => ({ name, page: Math.floor(i / CHARTS), rank: rankOf(series.get(name)) }))
    .sort((a, b) => a.page - b.page || a.rank - b.rank || a.name.localeCompare(b.name))
    .map(({ name }) => name);
}

export function Limits(props: LimitsProps): JSX.Element {
  const names = inOrder(props.traffic, props.rules);
  if (names.length === 0) {
    return (
      <Card title="Limits">
        <p class="empty">No limits yet. Add one, and its chart appears here.</p>
      </Card>
    );
  }
  return (
    <div class="charts">
      <List
        noun="limit"
        items={names}
        size={CHARTS}
        idOf={(name) => name}
        textOf={(name) => name}
        frame={(cards) => <div class="limits">{cards}</div>}
      >
        {(name) => <Limit {...props} name={name} />}
      </List>
    </div>
  );
}
