// The reverse of `readableKey`, so that an operator can name an Envoy key as it is shown.
import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';
import { boundedKey, keyOfEntries, withValue } from './names.js';
import { levelsOf, ROOT, readableKey } from './readable.js';

const ENTRY = /((?:"(?:[^"\\]|\\.)*"|(?!, )[^"])+)(?:, |$)/gsy;
const DIGEST = /^(\d+\/\w+\/)?#[\w-]{43}$/;

function entriesOf(text: string): string[] {
  const found = [...text.matchAll(ENTRY)];
  return found.map(([whole]) => whole).join('') === text ? found.map(([, entry]) => entry!) : [];
}

function unquoted(text: string): string {
  try {
    return text.startsWith('"') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

function ownLimitKey(text: string): string {
  const [, list = '', rate] = /^(.*) \((\d+\/\w+)\)$/s.exec(text) ?? [];
  const pairs = entriesOf(list).map((entry) => /^([^=]*)=(.*)$/s.exec(entry));
  if (pairs.length === 0 || pairs.includes(null)) {
    throw invalid(`write the key as it is listed, such as "user=alice (10/1s)", not ${quote(text)}`);
  }
  return `${rate}/${keyOfEntries(pairs.map((pair) => ({ key: unquoted(pair![1]!), value: unquoted(pair![2]!) })))}`;
}

function valueIn(level: string | undefined, entry: string): string {
  if (entry === level) return '';
  return unquoted(level !== undefined && entry.startsWith(`${level}=`) ? entry.slice(level.length + 1) : entry);
}

/** Takes `user=alice`, `alice` or the stored `5:alice`. The keys of rules other than Envoy's are left as they are. */
export function storedKey(rule: string, text: string): string {
  if (!rule.startsWith(`${ROOT}/`) || DIGEST.test(text) || readableKey(rule, text) !== text) return text;
  if (rule.endsWith('/@own')) return ownLimitKey(text);
  const [levels, entries] = [levelsOf(rule), entriesOf(text)];
  if (entries.length === 0 || (levels && levels.length !== entries.length)) {
    const names = levels?.join(', ') ?? 'its descriptor';
    throw invalid(`the key needs a value for each of ${names}, with ", " between them, not ${quote(text)}`);
  }
  return boundedKey(entries.reduce((key, entry, i) => withValue(key, valueIn(levels?.[i], entry)), ''));
}
