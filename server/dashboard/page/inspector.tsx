import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { InspectKeyResponse } from '../../../proto/gen/weir/v1/admin.js';
import { Confirm, Incomplete } from './actions.js';
import { call, change } from './api.js';
import { LiftButton } from './bans.js';
import { amount, span, visible } from './format.js';
import { Leases, Shares } from './holders.js';
import { usePoll } from './hooks.js';
import { KeyText, keyPhrase, type RuleKey } from './key-text.js';
import { Override } from './override.js';
import { Dialog, Figure, Meter, Notice } from './parts.js';
import { mayEdit } from './rights.js';
import type { Snapshot } from './snapshot.js';

export type { RuleKey };

async function reset({ rule, key }: RuleKey): Promise<string> {
  const { used, stored, silent } = await change('resetKey', { rule, key });
  if (!stored) throw new Incomplete('Redis is down and still has the usage. Reset the key again when Redis is back.');
  if (silent.length > 0) throw new Incomplete(`No answer from ${silent.join(', ')}, which may still count the usage.`);
  return `Reset ${keyPhrase({ rule, key })}, which had used ${amount(used)}.`;
}

function Level(level: InspectKeyResponse): JSX.Element {
  const { algorithm, limit, perMs, capacity, remaining = 0, resetMs, overridden, degraded, owner, ownerSilent } = level;
  const { used, period, plan, varies, line, leases } = level;
  return (
    <>
      {degraded && (
        <Notice tone="warn" title="Degraded.">
          This level was read without the store.
        </Notice>
      )}
      <dl class="figures">
        <Figure
          label="Remaining"
          value={amount(remaining)}
          note={`of ${amount(capacity)}`}
          tone={remaining < 1 ? 'refused' : 'allowed'}
        />
        <Figure
          label={overridden ? 'Override' : 'Limit'}
          value={amount(limit)}
          note={algorithm === 'concurrency' ? 'at once' : `per ${period || span(perMs)}`}
        />
        {used !== undefined && <Figure label="Used" value={amount(used)} />}
        <Figure label="Full again" value={resetMs > 0 ? span(resetMs) : 'now'} />
      </dl>
      <Meter whole={capacity} parts={{ allowed: remaining }} />
      {line && line.tenants > 0 && <Shares line={line} permits={algorithm === 'concurrency'} />}
      {ownerSilent && (
        <p class="empty">The key's owner, {owner}, did not answer, so its leases and queue are unknown.</p>
      )}
      {!ownerSilent && (leases.length > 0 || !line?.tenants) && <Leases {...level} />}
      <p class="muted small">
        {[algorithm, plan && `plan ${visible(plan)}`, varies && 'a call may bring another limit']
          .filter(Boolean)
          .join(' · ')}{' '}
        · owner {owner} · leased tokens count as used
      </p>
    </>
  );
}

interface InspectorProps extends Pick<Snapshot, 'status' | 'rules'> {
  id: RuleKey;
  onChange(): void;
  onClose(): void;
}

export function Inspector({ id, status, rules, onChange, onClose }: InspectorProps): JSX.Element {
  const [turn, setTurn] = useState(0);
  const [overriding, setOverriding] = useState(false);
  const { value: level, error, stale } = usePoll(() => call('inspectKey', { rule: id.rule, key: id.key }), turn);
  const steers = mayEdit(status, id.rule);
  // Envoy's rules are in its own config, and take no overrides.
  const spec = new Map(Object.entries(rules.document.limits ?? {})).get(id.rule);
  function changed(): void {
    setTurn((before) => before + 1);
    onChange();
  }
  function stop(paused: boolean, leftMs: number): JSX.Element | false {
    return (
      leftMs > 0 && (
        <div class="notice warn outcome" role="alert">
          <p class="grow">
            <b>{paused ? 'Paused.' : 'Banned.'}</b> <span>{span(leftMs)} left.</span>
          </p>
          {steers && <LiftButton ban={{ ...level!, paused }} onEnd={changed} />}
        </div>
      )
    );
  }
  const title = (
    <>
      <span class="muted">{visible(id.rule)} /</span> <KeyText rule={id.rule} text={level?.key ?? id.key} />
    </>
  );
  return (
    <Dialog title={title} onClose={onClose}>
      {error && (
        <Notice tone="bad" title={level ? 'These figures are stale:' : 'Cannot read this key:'}>
          {error.message}
        </Notice>
      )}
      {level && overriding && (
        <Override
          level={level}
          plans={Object.keys(spec?.plans ?? {})}
          onChange={changed}
          onClose={() => setOverriding(false)}
        />
      )}
      {level && !overriding && (
        <>
          {/* Above the figures, whose rows come and go, so that these buttons stay where they are. */}
          {steers && (
            <div class="row wrap spaced">
              {spec && (
                <button type="button" onClick={() => setOverriding(true)}>
                  {level.overridden ? 'Edit override' : spec.plans ? 'Set plan or override' : 'Set override'}
                </button>
              )}
              <Confirm
                opener="Reset key"
                question="Forget what this key has used, and end its lockout or pause? This cannot be undone."
                subject={keyPhrase(level)}
                done="reset"
                work={() => reset(level)}
                onEnd={changed}
              >
                Reset it
              </Confirm>
            </div>
          )}
          <div class={stale ? 'stack stale' : 'stack'}>
            {stop(false, level.bannedMs)}
            {stop(true, level.pausedMs)}
            <Level {...level} />
          </div>
        </>
      )}
    </Dialog>
  );
}
