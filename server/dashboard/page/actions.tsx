// The one way to change something: `act` runs the change, `ActionButton` starts it, and `Outcomes` tells how it went.
import type { ComponentChildren, JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { WeirError } from '../../../core/error.js';
import { Shared, useShared } from './shared.js';

const SUCCESS_SHOWS_MS = 10_000;
const MOST_SUCCESSES = 3;
/** A pointer that has moved less than this has not been aimed anew. */
const TREMOR_PX = 4;

/** The change was made, but may not last or has not reached everywhere. Its message says which. */
export class Incomplete extends Error {}

interface Outcome {
  readonly subject: string;
  readonly tone: 'muted' | 'good' | 'bad';
  readonly title: string;
  readonly text: string;
  readonly turn: number;
}

export interface Action {
  /** What it changes, such as "limits.api". A subject has one action at a time, and shows its last outcome. */
  readonly subject: string;
  /** Completes "Not …", such as "saved". */
  readonly done: string;
  /** Resolves to a sentence that says what it did. */
  work(): Promise<string>;
}

// Kept outside the components, so that an outcome outlives the dialog or the row that started it.
const outcomes = new Shared<readonly Outcome[]>([]);
let turns = 0;

function show(next: readonly Outcome[]): void {
  const old = next.filter(({ tone }) => tone === 'good').slice(0, -MOST_SUCCESSES);
  outcomes.set(next.filter((each) => !old.includes(each)));
}

function tell(subject: string, tone: Outcome['tone'], title: string, text = ''): void {
  const outcome = { subject, tone, title, text, turn: ++turns };
  show([...outcomes.value.filter((each) => each.subject !== subject), outcome]);
  if (tone === 'good') setTimeout(() => show(outcomes.value.filter((each) => each !== outcome)), SUCCESS_SHOWS_MS);
}

export function isBusy(subject: string): boolean {
  return outcomes.value.some((each) => each.subject === subject && each.tone === 'muted');
}

export function dismiss(subject: string): void {
  if (!isBusy(subject)) show(outcomes.value.filter((each) => each.subject !== subject));
}

/** Never rejects. Resolves to whether the action succeeded in full. */
export async function act({ subject, done, work }: Action): Promise<boolean> {
  if (isBusy(subject)) return false;
  tell(subject, 'muted', 'Working on', `${subject}…`);
  try {
    tell(subject, 'good', '', await work());
    return true;
  } catch (failure) {
    const { code, message } = failure as WeirError;
    if (failure instanceof Incomplete) tell(subject, 'bad', `Not fully ${done}: ${subject}.`, message);
    // With no answer, the node may have made the change all the same.
    else tell(subject, 'bad', `${code === 'closed' ? 'Perhaps not' : 'Not'} ${done}: ${subject}.`, message);
    return false;
  }
}

addEventListener(
  'beforeunload',
  (event) => outcomes.value.some(({ tone }) => tone === 'muted') && event.preventDefault(),
);

/** A failure stays until it is dismissed. A dialog covers the page, so it shows what has happened since it opened. */
export function Outcomes({ inDialog = false }: { inDialog?: boolean }): JSX.Element {
  const [since] = useState(inDialog ? turns : 0);
  const shown = useShared(outcomes).filter(({ turn }) => turn > since);
  return (
    <div class={inDialog ? 'outcomes' : 'outcomes tray'}>
      {shown.map(({ subject, tone, title, text, turn }) => (
        <div key={turn} class={`notice outcome ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
          <p class="grow">
            {title && <b>{title}</b>} <span>{text}</span>
          </p>
          {tone === 'bad' && (
            <button type="button" class="quiet" onClick={() => dismiss(subject)}>
              OK
            </button>
          )}
        </div>
      ))}
    </div>
  );
}

let pointer: PointerEvent | undefined;
addEventListener('pointermove', (event) => (pointer = event), { capture: true, passive: true });

// A double click's second half must not press whatever its first half has put under the pointer.
let clicked: Element | null = null;
addEventListener(
  'click',
  (event) => {
    const button = (event.target as Element).closest('button');
    if (event.detail <= 1) clicked = button;
    else if (button && button !== clicked) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

function distance(a: MouseEvent, b: MouseEvent): number {
  return Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
}

interface ActionButtonProps extends Action {
  children: ComponentChildren;
  class?: string;
  label?: string;
  /** It keeps its place and the focus, but does nothing. */
  off?: boolean;
  /** Called when the action has ended, however it went. */
  onEnd?(succeeded: boolean): void;
  /** Called if it has succeeded and the button is still shown, so that it cannot close a later dialog. */
  onDone?(): void;
}

/** Acts only on a press that was meant for it: not a double click's second half, a held key, or a page that moved. */
export function ActionButton(props: ActionButtonProps): JSX.Element {
  const { children, class: kind, label, off, onEnd, onDone, ...action } = props;
  const button = useRef<HTMLButtonElement>(null);
  useShared(outcomes);
  const busy = isBusy(action.subject);
  /** Set if the button came to the pointer, and not the pointer to the button. */
  const slidUnder = useRef<PointerEvent | undefined>(undefined);
  async function press(event: MouseEvent): Promise<void> {
    if (off || isBusy(action.subject) || event.detail > 1) return;
    const slid = event.detail === 1 && slidUnder.current;
    slidUnder.current = undefined;
    if (slid) {
      tell(
        'the pointer',
        'good',
        '',
        'Nothing was done, as the page had moved under the pointer. Click again if you meant it.',
      );
      return;
    }
    const succeeded = await act(action);
    onEnd?.(succeeded);
    if (succeeded && button.current?.isConnected) onDone?.();
  }
  return (
    <button
      ref={button}
      type="button"
      class={kind}
      aria-label={label}
      aria-busy={busy}
      aria-disabled={off || busy}
      onPointerEnter={(event) => {
        const still = event.pointerType === 'mouse' && pointer && distance(event, pointer) === 0;
        slidUnder.current = still ? event : undefined;
      }}
      onPointerMove={(event) => {
        if (slidUnder.current && distance(event, slidUnder.current) >= TREMOR_PX) slidUnder.current = undefined;
      }}
      onKeyDown={(event) => event.repeat && event.key === 'Enter' && event.preventDefault()}
      onClick={press}
    >
      {children}
    </button>
  );
}

/** For what is hard to undo: `opener` asks the question, and keeps the focus, so that Enter twice only withdraws it. */
export function Confirm({
  opener,
  question,
  ...action
}: ActionButtonProps & { opener: string; question: string }): JSX.Element {
  const [asking, ask] = useState(false);
  return (
    <>
      <button type="button" aria-expanded={asking} onClick={() => ask(!asking)}>
        {opener}
      </button>
      {asking && (
        <div class="notice warn outcome confirm">
          <span class="grow">{question}</span>
          <ActionButton {...action} class="danger" onDone={() => ask(false)} />
        </div>
      )}
    </>
  );
}
