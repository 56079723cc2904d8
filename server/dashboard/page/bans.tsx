import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Ban } from '../../../proto/gen/weir/v1/limiter.js';
import { ActionButton, Incomplete } from './actions.js';
import { call, change } from './api.js';
import { exact, span, visible } from './format.js';
import { usePoll } from './hooks.js';
import { KeyText, keyLabel, keyPhrase, type RuleKey } from './key-text.js';
import { FIRST_PAGE, ListPage, PAGE_SIZE } from './list.js';
import { Card, Notice } from './parts.js';
import { mayEdit } from './rights.js';
import type { Snapshot } from './snapshot.js';

interface LiftProps {
  ban: Pick<Ban, 'rule' | 'key' | 'paused'>;
  off?: boolean;
  onEnd(): void;
}

export function LiftButton({ ban, off = false, onEnd }: LiftProps): JSX.Element {
  const { rule, key, paused = false } = ban;
  const kind = paused ? 'pause' : 'ban';
  const subject = `the ${kind} on ${keyPhrase(ban)}`;
  async function work(): Promise<string> {
    const { lifted, stored } = await change('liftBan', { rule, key, paused });
    if (lifted.length === 0) return `Nothing was lifted: ${subject} had already ended.`;
    if (stored) return `Lifted ${subject}.`;
    throw new Incomplete(
      `The nodes have lifted it, but etcd or Redis did not store that, so the ${kind} may come back.`,
    );
  }
  return (
    <ActionButton
      class="quiet"
      label={`Lift the ${kind} on ${keyLabel(ban)}`}
      done="lifted"
      {...{ subject, work, off, onEnd }}
    >
      Lift
    </ActionButton>
  );
}

interface BansProps extends Pick<Snapshot, 'status'> {
  onInspect(id: RuleKey): void;
}

/** There may be tens of thousands, so the node searches them and sends one page. */
export function Bans({ status, onInspect }: BansProps): JSX.Element | null {
  const [asked, ask] = useState(FIRST_PAGE);
  const { value, error } = usePoll(
    async () => ({ ...asked, ...(await call('listBans', { ...asked, pageSize: PAGE_SIZE })) }),
    asked,
  );
  if (value === undefined) return null;
  const { bans, total, search, offset } = value;
  if (total === 0 && search === '' && asked.search === '') return null;
  return (
    <Card
      title={bans.some(({ paused }) => paused) ? 'Bans and pauses' : 'Bans'}
      aside={search === '' && <span class="muted small">{exact(total)} in force</span>}
    >
      <ListPage
        items={bans}
        total={total}
        query={{ search, offset }}
        asked={{ search: asked.search, offset: Math.min(asked.offset, total) }}
        onQuery={ask}
        noun="ban"
        idOf={({ rule, key, paused }) => JSON.stringify([rule, key, paused])}
        keyOf={(ban) => ban}
      >
        {(ban, gone) => (
          <li class={gone ? 'row top gone' : 'row top'}>
            <button type="button" class="link" aria-label={`Inspect ${keyLabel(ban)}`} onClick={() => onInspect(ban)}>
              <KeyText rule={ban.rule} text={ban.key} />
            </button>
            <span class="muted small clip rule">{visible(ban.rule)}</span>
            {ban.paused && <span class="muted small">paused</span>}
            <span class="number">{gone ? '' : span(ban.leftMs)}</span>
            {mayEdit(status, ban.rule) && (
              <LiftButton ban={ban} off={gone} onEnd={() => ask((query) => ({ ...query }))} />
            )}
          </li>
        )}
      </ListPage>
      {error && error.code !== 'closed' && (
        <Notice tone="bad" title="Cannot read the bans:">
          {error.message}
        </Notice>
      )}
    </Card>
  );
}
