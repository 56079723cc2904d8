import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { Dialog, Notice, Tabs } from './parts.js';
import { parseRange, queryOf, type Range, timeOf } from './range.js';

const PRESETS: Record<string, string> = { Live: '', Hour: '?since=1h', Day: '?since=1d', Month: '?since=30d' };
const CUSTOM = 'Custom';
const HOUR: Range = { sinceMs: -3_600_000, untilMs: 0 };

export function showRange(query: string): void {
  if (query === location.search) return;
  history.pushState(null, '', location.pathname + query);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** The range in the URL. With a `fault`, the page shows the live view. */
export function useRange(): { range?: Range | undefined; fault?: string } {
  const [query, setQuery] = useState(location.search);
  useEffect(() => {
    const read = (): void => setQuery(location.search);
    addEventListener('popstate', read);
    return () => removeEventListener('popstate', read);
  }, []);
  return useMemo(() => {
    try {
      return { range: parseRange(query) };
    } catch (error) {
      return { fault: (error as Error).message };
    }
  }, [query]);
}

export function RangeLink({ query, children }: { query: string; children: ComponentChildren }): JSX.Element {
  function follow(event: MouseEvent): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    showRange(query);
  }
  return (
    <a href={query} onClick={follow}>
      {children}
    </a>
  );
}

/** As a datetime-local field holds it. */
function localTime(end: number): string {
  const ms = timeOf(end, Math.ceil(Date.now() / 60_000) * 60_000);
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function CustomRange({ range, onClose }: { range: Range; onClose(): void }): JSX.Element {
  const [since, setSince] = useState(localTime(range.sinceMs));
  const [until, setUntil] = useState(localTime(range.untilMs));
  const backwards = Date.parse(since) >= Date.parse(until);
  function submit(event: Event): void {
    event.preventDefault();
    if (backwards) return;
    showRange(queryOf(Date.parse(since), Date.parse(until)));
    onClose();
  }
  const field = (label: string, value: string, set: (value: string) => void): JSX.Element => (
    <label class="stack tight">
      <span class="muted small">{label}</span>
      <input type="datetime-local" required value={value} onInput={(event) => set(event.currentTarget.value)} />
    </label>
  );
  return (
    <Dialog title="Time range" onClose={onClose}>
      <form class="range-form" onSubmit={submit}>
        {field('From', since, setSince)}
        {field('To', until, setUntil)}
        <button type="submit" class="primary" aria-disabled={backwards}>
          Show
        </button>
      </form>
      {backwards && (
        <Notice tone="bad" title="Not a range:">
          it must begin before it ends.
        </Notice>
      )}
      <p class="muted small">Times are in your time zone. You can also drag across a chart.</p>
    </Dialog>
  );
}

export function RangePicker({ range }: { range: Range | undefined }): JSX.Element {
  const [asking, ask] = useState(false);
  const names = Object.keys(PRESETS);
  const isShown = (name: string): boolean => JSON.stringify(parseRange(PRESETS[name]!)) === JSON.stringify(range);
  return (
    <nav class="ranges" aria-label="Time range">
      <Tabs
        options={[...names, CUSTOM]}
        value={names.find(isShown) ?? CUSTOM}
        onPick={(name) => (name === CUSTOM ? ask(true) : showRange(PRESETS[name]!))}
      />
      {asking && <CustomRange range={range ?? HOUR} onClose={() => ask(false)} />}
    </nav>
  );
}
