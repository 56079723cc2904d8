// Reading, checking and comparing rules. A large job goes to a thread, so that decisions go on.
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { runInWorker } from '../support/worker.js';
import { readOverridesCsv } from './csv.js';
import { draftEdit, draftFile, draftOriginals } from './drafts.js';
import { mergeFiles, parseFolderFile } from './merge-files.js';
import { MAX_FILE_BYTES, parseRules, parseYaml } from './parse.js';
import type { Row } from './tables.js';

/** Each takes a few milliseconds at this length. */
const LONG_TEXT = 8 * 1024;
const LONG_JSON = 64 * 1024;

interface Text {
  readonly text: string;
  /** Leads the messages about faults in it. */
  readonly name: string;
}

const READERS = {
  rules: ({ text, name }: Text): RulesDocument => parseRules(text, name),
  part: ({ text, name }: Text): unknown => parseYaml(text, name).data,
  csv: ({ text, name, context, rule }: Text & { context: RulesDocument; rule: string }): Row[] =>
    readOverridesCsv(text, name, context, rule),
  folderFile: ({ text, name }: Text): string => JSON.stringify(parseFolderFile(text, name)),
} as const;

export const JOBS: typeof READERS & {
  readonly draftEdit: typeof draftEdit;
  readonly draftFile: typeof draftFile;
  readonly draftOriginals: typeof draftOriginals;
  readonly mergeFiles: typeof mergeFiles;
} = { ...READERS, draftEdit, draftFile, draftOriginals, mergeFiles };

type Jobs = typeof JOBS;

/** The input is copied before this returns. */
export async function runJob<Name extends keyof Jobs>(
  job: Name,
  input: Parameters<Jobs[Name]>[0],
): Promise<ReturnType<Jobs[Name]>> {
  if (job in READERS && Buffer.byteLength((input as Text).text) > MAX_FILE_BYTES) {
    throw new WeirError('invalid-rules', `${(input as Text).name}: larger than ${MAX_FILE_BYTES} bytes`);
  }
  const json = JSON.stringify(input);
  if (json.length < (job in READERS ? LONG_TEXT : LONG_JSON)) return JOBS[job](JSON.parse(json)) as never;
  return runInWorker<never>('dist/server/config/thread.js', { job, json }).catch((cause) => {
    throw cause.code === 'invalid-rules' ? new WeirError('invalid-rules', cause.message) : cause;
  });
}

/** A whole rules file. */
export function readRules(text: string, name: string): Promise<RulesDocument> {
  return runJob('rules', { text, name });
}

/** A rule or an override, unchecked. Blank text gives undefined. */
export async function readPart(text: string, name: string): Promise<unknown> {
  return text.trim() === '' ? undefined : runJob('part', { text, name });
}
