// Reads one config folder and ends.
import { parentPort, workerData } from 'node:worker_threads';
import { readEnvoyFolder } from './folder.js';

parentPort!.postMessage(JSON.stringify(await readEnvoyFolder(workerData.folder, workerData.merge)));
