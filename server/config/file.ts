import type { Stats } from 'node:fs';
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { MAX_FILE_BYTES, parseRules } from './parse.js';

const MAX_ENTRIES = 1000;
/** For a file that holds no overrides. */
const MAX_TEXT_BYTES = 4 * 1024 * 1024;

export async function readBytes(path: string, most: number): Promise<Buffer> {
  try {
    if ((await stat(path)).size > most) throw new Error(`the file is larger than ${most} bytes`);
    return await readFile(path);
  } catch (cause) {
    throw new WeirError('invalid-rules', `${path}: ${(cause as Error).message}`, { cause });
  }
}

export async function readText(path: string, most: number = MAX_TEXT_BYTES): Promise<string> {
  return (await readBytes(path, most)).toString();
}

export async function readRulesFile(path: string): Promise<RulesDocument> {
  return parseRules(await readText(path, MAX_FILE_BYTES), path);
}

/** Undefined for a link that leads nowhere. */
function targetOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch((error: NodeJS.ErrnoException) => {
    if (!['ENOENT', 'ENOTDIR', 'ELOOP'].includes(error.code!)) throw error;
    return undefined;
  });
}

/** Every file at any depth, through links. Hidden names are left out: Kubernetes keeps a second copy under them. */
export async function filesIn(root: string): Promise<string[]> {
  const files: string[] = [];
  const folders = [root];
  const seen = new Set<string>();
  try {
    for (const folder of folders) {
      const real = await realpath(folder);
      if (seen.has(real)) continue;
      seen.add(real);
      for (const name of (await readdir(folder)).sort()) {
        if (name.startsWith('.')) continue;
        if (files.length + folders.length > MAX_ENTRIES) throw new Error(`more than ${MAX_ENTRIES} files and folders`);
        const path = join(folder, name);
        const entry = await targetOf(path);
        if (entry?.isDirectory()) folders.push(path);
        else if (entry?.isFile()) files.push(path);
      }
    }
  } catch (cause) {
    throw new WeirError('invalid-rules', `${root}: ${(cause as Error).message}`);
  }
  return files;
}
