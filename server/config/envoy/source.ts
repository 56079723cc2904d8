import type { Logger } from 'pino';
import { watch } from '../../support/watch.js';
import { runInWorker } from '../../support/worker.js';
import type { EnvoyConfig } from './config.js';
import { folderFingerprint, readEnvoyFolder } from './folder.js';

/** A config folder, as it was at the start and as it changes. */
export interface EnvoySource {
  readonly config: EnvoyConfig;
  /** Offers each version of the folder, or why it cannot be read, until the signal aborts. */
  follow(signal: AbortSignal, log: Logger, offer: (config: EnvoyConfig | Error) => Promise<void>): void;
}

export async function openEnvoySource(folder: string, merge: boolean, calendarMonth: boolean): Promise<EnvoySource> {
  // Taken before the read, so that an edit between the two is noticed.
  const known = await folderFingerprint(folder);
  return {
    config: await readEnvoyFolder(folder, merge, calendarMonth),
    follow: (signal, log, offer) =>
      watch(
        () => folderFingerprint(folder),
        known,
        signal,
        async () => {
          try {
            const job = { folder, merge, calendarMonth };
            await offer(await runInWorker<EnvoyConfig>('dist/server/config/envoy/thread.js', job));
            log.info({ folder }, 'Envoy config read');
          } catch (error) {
            log.error({ cause: (error as Error).message }, 'Envoy config refused; the config in force stays');
            await offer(error as Error);
          }
        },
      ),
  };
}
