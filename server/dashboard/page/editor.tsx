import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { stringify } from 'yaml';
import type { WeirError } from '../../../core/error.js';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { CHANGE_TIMEOUT_MS, call } from './api.js';
import { visible } from './format.js';
import { useAction } from './hooks.js';
import { Dialog, Notice } from './parts.js';
import { loadRules, type RulesInForce } from './snapshot.js';

interface Draft {
  readonly text: string;
  /** The rule as its editor last saw it in force, and the version of the rules then. */
  readonly base: string;
  readonly version: number;
  /** Its overrides are too many to show, so a save must keep them. */
  readonly keepOverrides: boolean;
}

/** What was typed outlives its dialog, and a second sign-in. */
const drafts = new Map<string, Draft>();
addEventListener('beforeunload', (event) => drafts.size > 0 && event.preventDefault());

function draftOf({ document, version, leftOut }: RulesInForce, { section, name }: RuleId): Draft {
  const entries = document[section as keyof typeof document];
  const rule = section === 'system' ? entries : new Map(Object.entries(entries ?? {})).get(name);
  const text = rule === undefined ? '' : stringify(rule);
  return { text, base: text, version, keepOverrides: section === 'limits' && leftOut.has(name) };
}

interface EditorProps {
  id: RuleId;
  rules: RulesInForce;
  onChange(): void;
  onClose(): void;
}

export function Editor({ id, rules, onChange, onClose }: EditorProps): JSX.Element {
  const path = [id.section, id.name].filter(Boolean).join('.');
  const [draft, setDraft] = useState(() => drafts.get(path) ?? draftOf(rules, id));
  const [theirs, setTheirs] = useState<Draft>();
  const { busy, error, run } = useAction();
  const field = useRef<HTMLTextAreaElement>(null);
  useEffect(() => field.current!.focus(), []);

  function keep(next: Draft): void {
    setDraft(next);
    if (next.text === next.base) drafts.delete(path);
    else drafts.set(path, next);
  }

  async function save({ text, base, version, keepOverrides }: Draft): Promise<void> {
    if (text.trim() === '') throw new Error('the rule is empty');
    try {
      await call('editRule', { ...id, text, keepOverrides, ifVersion: version }, CHANGE_TIMEOUT_MS);
    } catch (failure) {
      if ((failure as WeirError).code !== 'conflict') throw failure;
      const now = draftOf(await loadRules(), id);
      // Only other rules have changed.
      if (now.base === base && now.version > version) return save({ ...now, text });
      setTheirs(now);
      throw failure;
    }
    drafts.delete(path);
    onChange();
    onClose();
  }

  function discard(): void {
    drafts.delete(path);
    onClose();
  }

  return (
    <Dialog title={`Edit ${visible(path)}`} onClose={onClose}>
      <textarea
        ref={field}
        aria-label="The rule, as YAML"
        rows={Math.min(18, Math.max(7, draft.text.split('\n').length + 1))}
        spellcheck={false}
        autocapitalize="off"
        value={draft.text}
        onInput={(event) => keep({ ...draft, text: event.currentTarget.value })}
      />
      {draft.keepOverrides && <p class="muted small">Its overrides are too many to show here, and stay as they are.</p>}
      {error && (
        <Notice tone="bad" title={error.code === 'closed' ? 'Perhaps not saved:' : 'Not saved:'}>
          {error.message}
        </Notice>
      )}
      {theirs && (
        <section class="stack tight" aria-label="In force now">
          <p class="muted">Someone changed this rule meanwhile. In force now, in version {theirs.version}:</p>
          <pre>{theirs.base || '(removed)'}</pre>
        </section>
      )}
      <footer class="row">
        <span class="muted small grow">Applies to the whole cluster at once, and keeps usage.</span>
        <button type="button" onClick={discard}>
          Discard
        </button>
        <button
          type="button"
          class="primary"
          aria-busy={busy}
          onClick={() => run(() => save({ ...(theirs ?? draft), text: draft.text }))}
        >
          {theirs ? 'Save over it' : 'Save'}
        </button>
      </footer>
    </Dialog>
  );
}
