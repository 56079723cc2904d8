import { readFile, stat } from 'node:fs/promises';
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { runInWorker } from '../support/worker.js';
import { MAX_FILE_BYTES, parseRules } from './parse.js';

export async function readText(path: string): Promise<string> {
  try {
    if ((await stat(path)).size > MAX_FILE_BYTES) throw new Error(`the file is larger than ${MAX_FILE_BYTES} bytes`);
    return await readFile(path, 'utf8');
  } catch (cause) {
    throw new WeirError('invalid-rules', `${path}: ${(cause as Error).message}`, { cause });
  }
}

export async function readRulesFile(path: string): Promise<RulesDocument> {
  return parseRules(await readText(path), path);
}

/** As `readRulesFile`, in another thread: a large file would hold up decisions for longer than their deadline. */
export function readRulesFileInWorker(path: string): Promise<RulesDocument> {
  return runInWorker('dist/server/config/thread.js', path);
}
