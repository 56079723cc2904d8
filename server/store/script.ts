import { readFileSync } from 'node:fs';
import { assetPath } from '../assets.js';

const FILES = ['input', 'counter', 'bucket', 'window', 'step', 'shared', 'batch'];
const CONSTANT = /^local ([A-Z_]+) = ([\de.-]+|'.*')$/gm;

/** Lua has no constants, and each variable that a function uses costs time on every call of the script. */
function withConstantsInlined(source: string): string {
  const constants = new Map([...source.matchAll(CONSTANT)].map(([, name, value]) => [name!, value!]));
  return source.replace(CONSTANT, '').replace(/\b[A-Z_]+\b/g, (word) => constants.get(word) ?? word);
}

/** The files of lua/, as the one script that Redis runs. */
export const SCRIPT: string = withConstantsInlined(
  FILES.map((name) => readFileSync(assetPath(`lua/${name}.lua`), 'utf8')).join('\n'),
);
