import { once } from 'node:events';
import { readFile, stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules.js';
import { assetPath } from '../assets.js';
import { MAX_FILE_BYTES, parseRules } from './parse.js';

const POLL_MS = 100;

export async function readText(path: string): Promise<string> {
  try {
    if ((await stat(path)).size > MAX_FILE_BYTES) throw new Error(`the file is larger than ${MAX_FILE_BYTES} bytes`);
    return await readFile(path, 'utf8');
  } catch (cause) {
    throw new WeirError('invalid-rules', `${path}: ${(cause as Error).message}`, { cause });
  }
}

export async function readRulesFile(path: string): Promise<RulesDocument> {
  return parseRules(await readText(path), path);
}

/** As `readRulesFile`, in another thread: a large file would hold up decisions for longer than their deadline. */
export function readRulesFileAside(path: string): Promise<RulesDocument> {
  return readAside('dist/server/rules/thread.js', path);
}

/** Runs a script that answers once, in JSON. */
export async function readAside<T>(script: string, workerData: unknown): Promise<T> {
  // The flags of an application that embeds a node, such as --input-type, may not suit the thread.
  const worker = new Worker(assetPath(script), { workerData, execArgv: [] });
  const answer = once(worker, 'message');
  worker.unref();
  return JSON.parse((await answer)[0]);
}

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
