import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 100;

/** Differs whenever the file that the path leads to has changed. */
export async function fingerprint(path: string): Promise<string> {
  return stat(path).then(
    ({ ino, size, mtimeMs, ctimeMs }) => `${ino} ${size} ${mtimeMs} ${ctimeMs}`,
    () => 'missing',
  );
}

/**
 * Calls `changed` each time that `look` gives something new and then holds still for a moment, so that a file
 * is not read half written. It polls because file events miss the link swap by which Kubernetes updates one.
 */
export async function watch(
  look: () => Promise<string>,
  known: string,
  signal: AbortSignal,
  changed: () => Promise<void>,
): Promise<void> {
  let handled = known;
  let last = known;
  while (await sleep(POLL_MS, true, { signal, ref: false }).catch(() => false)) {
    const seen = await look();
    if (seen === last && seen !== handled) {
      handled = seen;
      await changed();
    }
    last = seen;
  }
}
