import type { ComponentChildren, JSX } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { Outcomes } from './actions.js';
import { StaleNote } from './stale.js';

export { KeyText } from './key-text.js';

export type Tone = 'allowed' | 'refused' | 'shadowed' | 'good' | 'warn' | 'bad' | 'muted';

interface Titled {
  title: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: Titled & { aside?: ComponentChildren }): JSX.Element {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header class="row">
        <h2 id={id} class="grow clip">
          {title}
        </h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** The browser keeps the focus inside, and gives it back on closing. */
export function Dialog({ title, onClose, children }: Titled & { onClose(): void }): JSX.Element {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current!;
    element.showModal();
    return () => element.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <div class="stack">
        <header class="row">
          <h2 id={id} class="grow">
            {title}
          </h2>
          <button type="button" class="quiet" onClick={onClose}>
            Close
          </button>
        </header>
        <StaleNote />
        {children}
        <Outcomes inDialog />
      </div>
    </dialog>
  );
}

export function Notice({ tone, title, children }: Titled & { tone: Tone }): JSX.Element {
  return (
    <p class={`notice ${tone}`} role="alert">
      <b>{title}</b> <span>{children}</span>
    </p>
  );
}

export function Figure({
  label,
  value,
  note,
  tone,
}: {
  label: string;
  value: string;
  note?: string;
  tone?: Tone | undefined;
}): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd>
        <b class={tone}>{value}</b> <span class="muted">{note}</span>
      </dd>
    </div>
  );
}

/** Parts of a whole, side by side. The figures always stand beside it as text. */
export function Meter({ whole, parts }: { whole: number; parts: Partial<Record<Tone, number>> }): JSX.Element {
  return (
    <span class="meter" aria-hidden="true">
      {Object.entries(parts).map(([tone, part]) => (
        <i key={tone} class={tone} style={{ width: `${whole > 0 ? (100 * part) / whole : 0}%` }} />
      ))}
    </span>
  );
}

export function Tabs<T extends string>({
  options,
  value,
  onPick,
}: {
  options: readonly T[];
  value: T;
  onPick(value: NoInfer<T>): void;
}): JSX.Element {
  return (
    <div class="tabs">
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onPick(option)}>
          {option}
        </button>
      ))}
    </div>
  );
}
