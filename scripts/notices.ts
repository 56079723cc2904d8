// A bundle holds copies of its libraries, so it carries their notices.
import { readdirSync, readFileSync } from 'node:fs';

/** Splits the path of a library's file into the library's folder and its name. */
const LIBRARY = /^(.*node_modules\/((?:@[^/]+\/)?[^/]+))\//;
const LICENCE = /^(licen[cs]e|copying|notice)/i;
const HEAD = /^(?:\/\/.*\n)+|^\/\*[\s\S]*?\*\//;

/** The licence files of a library. One that has none states its terms at the head of `file`, or names them. */
function termsOf(folder: string, file: string): string[] {
  const licences = readdirSync(folder).filter((name) => LICENCE.test(name));
  if (licences.length > 0) return licences.map((name) => readFileSync(`${folder}/${name}`, 'utf8'));
  const head = HEAD.exec(readFileSync(file, 'utf8'))?.[0];
  if (head && /copyright/i.test(head)) return [head];
  const { license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  if (!license) throw new Error(`${folder} states no licence`);
  return [`Licence: ${license}`];
}

/** A comment with the terms of every library among `files`, of the kind that bundlers and minifiers keep. */
export function notices(files: readonly string[]): string {
  const libraries = new Map<string, Set<string>>();
  for (const file of files) {
    const [, folder, name] = LIBRARY.exec(file) ?? [];
    if (folder === undefined) continue;
    for (const terms of termsOf(folder, file)) libraries.set(terms, (libraries.get(terms) ?? new Set()).add(name!));
  }
  const texts = [...libraries].map(([terms, names]) => `${[...names].join(', ')}: ${terms.trim()}\n`);
  return texts.length === 0 ? '' : `/*!\n${texts.join('\n').replaceAll('*/', '* /')}*/\n`;
}
