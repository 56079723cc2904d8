// The one way to show a key.
import { createContext, type JSX } from 'preact';
import { useContext } from 'preact/hooks';
import { readableKey } from '../../config/envoy/readable.js';
import { shortened, visible } from './format.js';

export interface RuleKey {
  readonly rule: string;
  readonly key: string;
}

/** The labels of the keys in the list around. Outside a list, a key is shown whole. */
export const KeysNearby = createContext<readonly string[] | undefined>(undefined);

/** The whole key as plain text, for a sentence or a label. */
export function keyLabel({ rule, key }: RuleKey): string {
  return visible(readableKey(rule, key));
}

/** Names a key with its rule. Two keys never give the same phrase, so it can be an action's subject. */
export function keyPhrase({ rule, key }: RuleKey): string {
  return visible(`${JSON.stringify(readableKey(rule, key))} under ${rule}`);
}

/** Give `rule` with the key of a limit, so that Envoy's keys read as they were sent. */
export function KeyText({ text, rule = '' }: { text: string; rule?: string }): JSX.Element {
  const nearby = useContext(KeysNearby);
  if (text === '') return <i class="muted">no key</i>;
  const whole = keyLabel({ rule, key: text });
  const shown = nearby ? shortened(whole, nearby) : whole;
  return (
    <bdi class="key" title={shown === whole ? undefined : whole}>
      {shown}
    </bdi>
  );
}
