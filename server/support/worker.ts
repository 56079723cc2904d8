import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { scriptUrl } from './assets.js';

/** Runs a script in a thread of its own. It answers once, in JSON. */
export async function runInWorker<T>(script: string, workerData: unknown): Promise<T> {
  // The flags of an application that embeds a node, such as --input-type, may not suit the thread.
  const worker = new Worker(scriptUrl(script), { workerData, execArgv: [] });
  // It keeps the process alive, since a node that is still reading its first rules has nothing else that would.
  return JSON.parse((await once(worker, 'message'))[0]);
}
