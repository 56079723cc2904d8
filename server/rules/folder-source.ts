import { WeirError } from '../../core/error.js';
import { RulesFolder } from '../config/folder.js';
import { watch } from '../support/watch.js';
import type { RulesSource } from './membership.js';

/** A folder's files are offered as one. What a bad file last said is taken from the rules in force. */
export async function openFolder(path: string): Promise<RulesSource> {
  const folder = new RulesFolder(path);
  // Taken before the read, so that an edit between the two is noticed.
  const known = await folder.fingerprint();
  await folder.read();
  const alone = await folder.merge();
  return {
    rules: JSON.parse(alone.text),
    async start(membership, signal, log): Promise<void> {
      const { view, coordination, publisher } = membership;
      const isStored = (): boolean => view.rulesVersion.version > 0;
      const knowsFiles = (): boolean => view.ruleTables.main('files') !== undefined;
      // At a folder's first start there is nothing to go on from, and a team's limits must not go missing.
      if (alone.faults.length > 0 && coordination.connected && !knowsFiles()) {
        throw new WeirError('invalid-rules', alone.faults.join('\n'));
      }
      let wording: string | undefined;
      /** Other state, beside the folder, whose change causes a new read. */
      let awaited = (): unknown => '';
      const offer = async (): Promise<void> => {
        const [informed, { version }] = [isStored() ? knowsFiles() : coordination.connected, view.rulesVersion];
        const merged = await folder.merge(isStored() ? view.ruleTables.toJSON() : undefined);
        // An offer that lacked a bad file's last good rules would remove them.
        const waits = merged.faults.length > 0 && !informed;
        if (!waits) {
          const reworded = wording !== undefined && wording !== folder.wording;
          wording = folder.wording;
          await membership.offerFile(merged, reworded);
        }
        if (waits) awaited = () => `${coordination.connected} ${knowsFiles()}`;
        else awaited = () => (merged.clashed && view.rulesVersion.version !== version ? view.rulesVersion.version : '');
        if (merged.faults.length > 0) publisher.refuse(merged.faults.join('\n'));
      };
      await offer();
      const reload = async (): Promise<void> => {
        try {
          await folder.read();
          await offer();
          if (publisher.fault) return;
          log.info(
            { file: path },
            membership.files.rules.chosen ? 'rules reloaded' : 'rules folder read; it is not in force',
          );
        } catch (error) {
          publisher.refuse((error as Error).message);
        }
      };
      watch(async () => (await folder.fingerprint()) + awaited(), known, signal, reload);
    },
  };
}
