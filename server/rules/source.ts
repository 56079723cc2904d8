import type { RulesDocument } from '../../core/rules/rules.js';
import { readText } from '../config/file.js';
import { isFolder } from '../config/folder.js';
import { readRules } from '../config/jobs.js';
import { digest } from '../config/layer.js';
import { checkWhole, MAX_FILE_BYTES } from '../config/parse.js';
import { fingerprint, watch } from '../support/watch.js';
import { openFolder } from './folder-source.js';
import type { RulesSource } from './membership.js';

export async function openRules(given: string | RulesDocument): Promise<RulesSource> {
  if (typeof given === 'string') return (await isFolder(given)) ? openFolder(given) : openFile(given);
  const rules = checkWhole(given);
  return { rules, start: (membership) => membership.offer(rules) };
}

async function openFile(file: string): Promise<RulesSource> {
  // Taken before the read, so that an edit between the two is noticed.
  const known = await fingerprint(file);
  const read = async (): Promise<[rules: RulesDocument, wording: string]> => {
    const text = await readText(file, MAX_FILE_BYTES);
    return [await readRules(text, file), digest(text)];
  };
  let [first, wording] = await read();
  return {
    rules: first,
    async start(membership, signal, log): Promise<void> {
      await membership.offer(first);
      const reload = async (): Promise<void> => {
        try {
          const [rules, now] = await read();
          // A file that is only touched, or written again as it was, has not changed.
          const reworded = now !== wording;
          wording = now;
          await membership.offer(rules, reworded);
          if (membership.publisher.fault) return;
          log.info({ file }, membership.files.rules.chosen ? 'rules reloaded' : 'rules file read; it is not in force');
        } catch (error) {
          membership.publisher.refuse((error as Error).message);
        }
      };
      watch(() => fingerprint(file), known, signal, reload);
    },
  };
}
