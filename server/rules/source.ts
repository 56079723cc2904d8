import type { Logger } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { checkRules } from '../../core/rules/schema/document.js';
import { readRulesFileInWorker, readText } from '../config/file.js';
import { parseRules } from '../config/parse.js';
import { fingerprint, watch } from '../support/watch.js';
import type { Membership } from './membership.js';

/** A node's own rules, from a file or from code. */
export interface RulesSource {
  readonly rules: RulesDocument;
  /** Offers each good version of the file, until the signal aborts. */
  follow(membership: Membership, signal: AbortSignal, log: Logger): void;
}

export async function openRules(given: string | RulesDocument): Promise<RulesSource> {
  if (typeof given !== 'string') return { rules: checkRules(given), follow: () => {} };
  const file = given;
  // Taken before the read, so that an edit between the two is noticed.
  const known = await fingerprint(file);
  let text = await readText(file);
  return {
    rules: parseRules(text, file),
    follow(membership, signal, log): void {
      const reload = async (): Promise<void> => {
        try {
          const [rules, read] = await Promise.all([readRulesFileInWorker(file), readText(file)]);
          // A file that is only touched, or written again as it was, has not changed.
          const reworded = read !== text;
          text = read;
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
