import type { Logger } from 'pino';
import type { ProblemSource } from '../../support/problem.js';
import { watch } from '../../support/watch.js';
import { runInWorker } from '../../support/worker.js';
import type { EnvoyConfig } from './config.js';
import { folderFingerprint, readEnvoyFolder } from './folder.js';
import type { Resource } from './resources.js';

export type Offer = (config: EnvoyConfig | Error) => Promise<void>;

/** Where a node's Envoy config comes from: a folder, or an xDS server. */
export interface EnvoySource extends ProblemSource {
  /** As it was at the start, if that is known without waiting for a server. */
  readonly config: EnvoyConfig | undefined;
  /** Offers each version, or why it cannot be read, until the signal aborts. Resolves when the node may serve. */
  follow(signal: AbortSignal, log: Logger, offer: Offer): Promise<void>;
}

export interface ReadOptions {
  readonly merge: boolean;
  readonly calendarMonth: boolean;
}

/** Reads a config in another thread, so that no call waits for it, and offers it. Resolves to the error, if it is refused. */
export async function readAndOffer(
  job: ReadOptions & ({ folder: string } | { resources: readonly Resource[] }),
  log: Logger,
  offer: Offer,
): Promise<Error | undefined> {
  try {
    await offer(await runInWorker<EnvoyConfig>('dist/server/config/envoy/thread.js', job));
    log.info('folder' in job ? { folder: job.folder } : {}, 'Envoy config read');
    return undefined;
  } catch (error) {
    log.error({ cause: (error as Error).message }, 'Envoy config refused; the config in force stays');
    await offer(error as Error);
    return error as Error;
  }
}

export async function openFolderSource(folder: string, options: ReadOptions): Promise<EnvoySource> {
  // Taken before the read, so that an edit between the two is noticed.
  const known = await folderFingerprint(folder);
  return {
    config: await readEnvoyFolder(folder, options.merge, options.calendarMonth),
    problems: [],
    follow: async (signal, log, offer) => {
      const changed = async (): Promise<void> => void (await readAndOffer({ folder, ...options }, log, offer));
      watch(() => folderFingerprint(folder), known, signal, changed);
    },
  };
}
