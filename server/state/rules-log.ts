import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { HISTORY, PARTS, PATCH_FORMAT } from '../cluster/records.js';
import { syncFolderOf, unlessMissing } from './files.js';

const SUFFIX = '.json';
/** An earlier version that is whole and shorter than this stays in the state file. */
const LONG_RECORD = 16 * 1024;

export function isPatchRecord(value: string | undefined): boolean {
  return value?.startsWith(`{"format":${PATCH_FORMAT},`) === true;
}

/**
 * The records that a lone node's rules build on, once they have many overrides. Each is a file in a folder beside
 * the state file, and is written once, so that an edit does not write them all again.
 */
export class RulesLog {
  private readonly saved = new Set<string>();
  private readonly unsaved = new Map<string, string>();
  private readonly removed = new Set<string>();

  constructor(readonly folder: string) {}

  holds(key: string): boolean {
    return this.unsaved.has(key) || (this.saved.has(key) && !this.removed.has(key));
  }

  /** Call for each write. */
  note(key: string, value: string = ''): void {
    if ((key.startsWith(HISTORY) || key.startsWith(PARTS)) && (isPatchRecord(value) || value.length > LONG_RECORD)) {
      this.unsaved.set(key, value);
      this.removed.delete(key);
    } else if (this.holds(key)) {
      this.unsaved.delete(key);
      this.removed.add(key);
    }
  }

  async load(): Promise<Map<string, string>> {
    const records = new Map<string, string>();
    for (const name of (await unlessMissing(readdir(this.folder))) ?? []) {
      if (!name.endsWith(SUFFIX) || name.startsWith('.')) continue;
      const key = decodeURIComponent(name.slice(0, -SUFFIX.length));
      records.set(key, await readFile(join(this.folder, name), 'utf8'));
      this.saved.add(key);
      this.unsaved.delete(key);
    }
    return records;
  }

  /** Call before the state file is written, since that may refer to the new records. */
  async save(): Promise<void> {
    if (this.unsaved.size === 0) return;
    await mkdir(this.folder, { mode: 0o700 }).catch((error) => error.code === 'EEXIST' || Promise.reject(error));
    const draft = join(this.folder, 'draft');
    for (const [key, value] of this.unsaved) {
      await writeFile(draft, value, { flush: true, mode: 0o600 });
      await rename(draft, this.pathOf(key));
      this.saved.add(key);
      if (this.unsaved.get(key) === value) this.unsaved.delete(key);
    }
    await syncFolderOf(draft);
  }

  /** The keys whose files can go once the state file is next written. */
  get spent(): string[] {
    return [...this.removed];
  }

  async remove(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      if (!this.removed.delete(key)) continue;
      this.saved.delete(key);
      await rm(this.pathOf(key), { force: true });
    }
  }

  private pathOf(key: string): string {
    return join(this.folder, encodeURIComponent(key) + SUFFIX);
  }
}
