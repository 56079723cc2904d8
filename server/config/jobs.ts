// Reading and checking what comes through the API. A large job goes to a thread, so that decisions go on.
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { runInWorker } from '../support/worker.js';
import { checkWhole, MAX_FILE_BYTES, parseRules, parseYaml } from './parse.js';

/** Each takes a few milliseconds at this length. */
const LONG_YAML = 8 * 1024;
const LONG_JSON = 64 * 1024;

export const JOBS = {
  rules: parseRules,
  part: (text: string, name: string): unknown => parseYaml(text, name).data,
  layered: (json: string): RulesDocument => checkWhole(JSON.parse(json)),
} as const;

async function run<T>(job: keyof typeof JOBS, text: string, name: string, long: number): Promise<T> {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) {
    throw new WeirError('invalid-rules', `${name}: larger than ${MAX_FILE_BYTES} bytes`);
  }
  if (text.length < long) return JOBS[job](text, name) as T;
  return runInWorker<T>('dist/server/config/thread.js', { job, text, name }).catch((cause) => {
    throw cause.code === 'invalid-rules' ? new WeirError('invalid-rules', cause.message) : cause;
  });
}

/** A whole rules file. */
export function readRules(text: string, name: string): Promise<RulesDocument> {
  return run('rules', text, name, LONG_YAML);
}

/** A rule or an override, unchecked. Blank text gives undefined. */
export async function readPart(text: string, name: string): Promise<unknown> {
  return text.trim() === '' ? undefined : run('part', text, name, LONG_YAML);
}

/** Checks the result of a file and edits. */
export function checkLayered(document: object): Promise<RulesDocument> {
  return run('layered', JSON.stringify(document), 'the rules', LONG_JSON);
}
