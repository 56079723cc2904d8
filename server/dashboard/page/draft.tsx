// Editing a piece of the rules as YAML: a rule, or one key's override.
import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { isScalar, parseDocument } from 'yaml';
import type { WeirError } from '../../../core/error.js';
import type { EditResult } from '../../../proto/gen/weir/v1/admin.js';
import { type Action, ActionButton, Confirm, dismiss, isBusy } from './actions.js';
import { Shared, useShared } from './shared.js';

/** The piece, in one version of the rules. Its text is empty if that version lacks it. */
export interface InForce {
  readonly text: string;
  readonly version: number;
  /** The text leaves out overrides, which a save must keep. */
  readonly keepOverrides?: boolean;
}

export interface Piece {
  /** Such as "limits.api". */
  readonly subject: string;
  load(): Promise<InForce>;
  /** An empty text removes it. */
  store(text: string, over: InForce): Promise<EditResult>;
}

interface Draft {
  readonly text: string;
  /** What the operator saw in force, and so may replace. */
  readonly base: InForce;
  readonly typed: boolean;
  /** What a save found in place of `base`. */
  readonly theirs?: InForce;
}

/** What was typed outlives its dialog, and a second sign-in. */
const drafts = new Shared<ReadonlyMap<string, Draft>>(new Map());
addEventListener('beforeunload', (event) => [...drafts.value.values()].some(isUnsaved) && event.preventDefault());

function isUnsaved({ typed, text, base }: Draft): boolean {
  return typed && text !== base.text;
}

function keep(subject: string, draft: Draft | undefined): void {
  const next = new Map(drafts.value);
  if (draft) next.set(subject, draft);
  else next.delete(subject);
  drafts.set(next);
}

/** Stores the text, unless someone has changed the same piece since `over`. */
async function store(piece: Piece, text: string, over: InForce): Promise<EditResult> {
  try {
    return await piece.store(text, over);
  } catch (failure) {
    if ((failure as WeirError).code !== 'conflict') throw failure;
    const now = await piece.load().catch(() => Promise.reject(failure));
    // Only other parts of the rules have changed.
    if (now.text === over.text && now.version > over.version) return store(piece, text, now);
    const draft = drafts.value.get(piece.subject);
    if (draft) keep(piece.subject, { ...draft, theirs: now });
    throw failure;
  }
}

function isEmpty(text: string): boolean {
  const { contents, errors } = parseDocument(text);
  return errors.length === 0 && (contents === null || (isScalar(contents) && contents.value === null));
}

async function save(piece: Piece, text: string, over: InForce): Promise<string> {
  const { subject } = piece;
  // The node would take that for a removal.
  if (isEmpty(text)) throw new Error(`the text sets no field${over.text && '; to remove it, choose Remove'}`);
  const { version, changes } = await store(piece, text, over);
  const said = changes.length > 0 ? `Saved ${subject}, as version ${version}.` : `Nothing changed in ${subject}.`;
  const draft = drafts.value.get(subject);
  if (draft === undefined || draft.text === text) {
    keep(subject, undefined);
    return said;
  }
  // The node writes the text its own way, and a later save compares with that.
  const now = await piece.load().catch(() => undefined);
  const base = now?.version === version ? now : { ...over, text, version };
  const latest = drafts.value.get(subject);
  if (latest) keep(subject, { text: latest.text, typed: true, base });
  return `${said} What you typed since is not saved yet.`;
}

async function remove(piece: Piece, over: InForce): Promise<string> {
  const { version } = await store(piece, '', over);
  keep(piece.subject, undefined);
  return `Removed ${piece.subject}, in version ${version}.`;
}

interface DraftFormProps {
  piece: Piece;
  inForce: InForce;
  /** The text to start from, if none is in force. */
  example: string;
  label: string;
  /** What removing it would mean. */
  removal: string;
  /** Goes above the text, and may change it. */
  children?(text: string, type: (text: string) => void): ComponentChildren;
  onChange(): void;
  onClose(): void;
}

export function DraftForm(props: DraftFormProps): JSX.Element | null {
  const { piece, inForce, example, label, removal, children, onChange, onClose } = props;
  const { subject } = piece;
  const [reopened] = useState(() => {
    const left = drafts.value.get(subject);
    if (left && (isUnsaved(left) || isBusy(subject))) return true;
    keep(subject, { text: inForce.text || example, base: inForce, typed: false });
    return false;
  });
  const draft = useShared(drafts).get(subject);
  const field = useRef<HTMLTextAreaElement>(null);
  useEffect(() => field.current?.focus(), []);
  useLayoutEffect(() => void (draft || onClose()), [draft]);
  if (draft === undefined) return null;

  const { text, base, theirs } = draft;
  const type = (typed: string): void => keep(subject, { ...drafts.value.get(subject)!, text: typed, typed: true });
  const saving = (over: InForce): Action & { onEnd(): void } => ({
    subject,
    done: 'saved',
    // From the store, since a keystroke may not have been drawn yet.
    work: () => save(piece, drafts.value.get(subject)!.text, over),
    onEnd: onChange,
  });
  function discard(): void {
    dismiss(subject);
    keep(subject, undefined);
  }
  const other = theirs ?? (reopened && text !== inForce.text ? inForce : undefined);
  return (
    <>
      {children?.(text, type)}
      <div class="stack tight">
        <p class={isUnsaved(draft) ? 'small warn' : 'small muted'}>
          {isUnsaved(draft)
            ? 'Your unsaved draft. It is not in force.'
            : base.text
              ? `As in version ${base.version}`
              : 'New'}
        </p>
        <textarea
          ref={field}
          class={isUnsaved(draft) ? 'draft' : undefined}
          aria-label={label}
          rows={Math.min(18, Math.max(7, text.split('\n').length + 1))}
          spellcheck={false}
          autocapitalize="off"
          value={text}
          onInput={(event) => type(event.currentTarget.value)}
        />
      </div>
      <footer class="row wrap spaced">
        {base.text !== '' && !theirs && (
          <Confirm
            opener="Remove"
            question={removal}
            subject={subject}
            done="removed"
            work={() => remove(piece, base)}
            onEnd={onChange}
          >
            Remove it
          </Confirm>
        )}
        <span class="grow" />
        <button type="button" onClick={discard}>
          Discard
        </button>
        <ActionButton class="primary" off={theirs !== undefined} {...saving(base)}>
          Save
        </ActionButton>
      </footer>
      {other && (
        // Each version has a button of its own, which does not take the focus, so no repeated press can reach it.
        <section key={theirs?.version} class="stack tight" aria-label="In force now">
          <p class="muted">
            {theirs && 'Someone changed this meanwhile. '}In force now, in version {other.version}:
          </p>
          <pre>{other.text || '(none)'}</pre>
          {theirs && (
            <p>
              <ActionButton class="danger" {...saving(theirs)}>
                Save over it
              </ActionButton>
            </p>
          )}
        </section>
      )}
    </>
  );
}
