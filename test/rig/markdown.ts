import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';

/** A fenced block, and the comment before it. */
export interface Block {
  /** `file:line`. */
  place: string;
  kind: string;
  text: string;
  mark: string | undefined;
  path: string | undefined;
}

const FENCED = /(?:<!-- (file|save|run by): (\S+) -->\s*?)?^([ \t>]*)(`{3,}|~{3,})(.*)\n([\s\S]*?)^\3\4$/gm;

export function blocksOf(page: string): Block[] {
  const source = readFileSync(page, 'utf8');
  if (/^[ \t>]*(```|~~~)/m.test(source.replace(FENCED, ''))) throw new Error(`${page} has a fence that is not closed`);
  return [...source.matchAll(FENCED)].map(({ 1: mark, 2: path, 3: indent, 5: kind, 6: body, index }) => ({
    place: `${page}:${source.slice(0, index).split('\n').length}`,
    kind: kind!.trim(),
    text: body!.replace(new RegExp(`^${indent}`, 'gm'), ''),
    mark,
    path,
  }));
}

/** The words between single backticks, outside fenced blocks. */
export function codeWordsOf(page: string): string[] {
  const prose = readFileSync(page, 'utf8').replace(FENCED, '');
  return [...prose.matchAll(/`([^`]+)`/g)].flatMap((match) => match[1]!.split(/\s+/));
}

function holdsRules({ kind, mark, path }: Block): boolean {
  return kind === 'yaml' && (!mark || (mark === 'file' && path!.endsWith('weir.yaml')));
}

/** The page's rules blocks as one document. Of two entries with one name, the later wins. */
export function rulesOf(page: string): Record<string, object> {
  const borrowed = [...readFileSync(page, 'utf8').matchAll(/<!-- rules: (\S+) -->/g)];
  const documents: Record<string, object>[] = [
    ...borrowed.map((match) => rulesOf(join(dirname(page), match[1]!))),
    ...blocksOf(page).flatMap((block) => (holdsRules(block) ? [parse(block.text)] : [])),
  ];
  const rules: Record<string, object> = { limits: {} };
  for (const [name, section] of documents.flatMap(Object.entries)) {
    if (Array.isArray(section)) rules[name] = [...((rules[name] as unknown[]) ?? []), ...section];
    else rules[name] = typeof section === 'object' ? { ...rules[name], ...section } : section;
  }
  return rules;
}
