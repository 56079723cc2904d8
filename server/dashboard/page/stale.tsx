import { createContext, type JSX } from 'preact';
import { useContext } from 'preact/hooks';
import { moment } from './times.js';

/** While the page's node does not answer: when it last did. */
export const StaleSince = createContext<number | undefined>(undefined);

/** For a dialog, which covers the page's own warning. The styles dim the figures that follow it. */
export function StaleNote(): JSX.Element | null {
  const since = useContext(StaleSince);
  if (since === undefined) return null;
  return (
    <p class="notice bad stale-note" role="note">
      <b>Not live.</b> <span>This is as of {moment(since)}.</span>
    </p>
  );
}
