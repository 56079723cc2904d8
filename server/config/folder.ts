import { stat } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { fingerprint } from '../support/watch.js';
import { filesIn, readRulesFile, readText } from './file.js';
import { runJob } from './jobs.js';
import { digest } from './layer.js';
import type { FolderFile, Merged } from './merge-files.js';
import { MAX_FILE_BYTES } from './parse.js';
import type { Patch } from './tables.js';

/** Editors' backups and locks end otherwise, or begin with one of these marks. */
const RULES_FILE = /(^|[\\/])[^\\/#~][^\\/]*\.(ya?ml|json)$/i;

export function isFolder(path: string): Promise<boolean> {
  return stat(path).then(
    (found) => found.isDirectory(),
    () => false,
  );
}

/** A folder of rules files. Only those that have changed are read again. */
export class RulesFolder {
  /** Differs whenever the text of a file does. */
  wording = '';
  private known = new Map<string, { mark: string; wording: string; file: FolderFile }>();

  constructor(private readonly root: string) {}

  /** Differs whenever a file has been changed, added or removed. */
  async fingerprint(): Promise<string> {
    const paths = await this.paths().catch(() => []);
    return (await Promise.all(paths.map(async (path) => `${path} ${await fingerprint(path)}`))).join('\n');
  }

  /** Rejects if there are no files. A fault in one is told by `merge`. */
  async read(): Promise<void> {
    const paths = await this.paths();
    // A folder is empty for a moment when it is mounted or copied over, and that must not remove every rule.
    if (paths.length === 0) throw new WeirError('invalid-rules', `${this.root}: no .yaml, .yml or .json file is here`);
    const known: typeof this.known = new Map();
    for (const path of paths) {
      const [mark, last] = [await fingerprint(path), this.known.get(path)];
      known.set(path, last?.mark === mark ? last : { mark, ...(await this.readFile(path)) });
    }
    this.known = known;
    this.wording = digest([...known].map(([path, { wording }]) => [path, wording]));
  }

  /** The files as last read, with the `stored` rules in place of any that cannot be taken. */
  merge(stored?: Patch): Promise<Merged> {
    const files = [...this.known.values()].map(({ file }) => file);
    return runJob('mergeFiles', { prefix: join(this.root, sep), files, stored });
  }

  private async paths(): Promise<string[]> {
    return (await filesIn(this.root)).filter((path) => RULES_FILE.test(path));
  }

  private async readFile(path: string): Promise<{ wording: string; file: FolderFile }> {
    const name = relative(this.root, path).replaceAll(sep, '/');
    try {
      const text = await readText(path, MAX_FILE_BYTES);
      const wording = digest(text);
      // Kubernetes writes every file anew when one has changed.
      const last = this.known.get(path);
      const file =
        last?.wording === wording ? last.file : { name, json: await runJob('folderFile', { text, name: path }) };
      return { wording, file };
    } catch (error) {
      return { wording: '', file: { name, fault: (error as Error).message } };
    }
  }
}

/** Rejects with the faults of every bad file. */
export async function readRulesAt(path: string): Promise<RulesDocument> {
  if (!(await isFolder(path))) return readRulesFile(path);
  const folder = new RulesFolder(path);
  await folder.read();
  const { text, faults } = await folder.merge();
  if (faults.length > 0) throw new WeirError('invalid-rules', faults.join('\n'));
  return JSON.parse(text);
}
