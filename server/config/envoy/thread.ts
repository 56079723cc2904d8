// Reads one config folder and ends.
import { parentPort, workerData } from 'node:worker_threads';
import { readEnvoyFolder } from './folder.js';

const { folder, merge, calendarMonth } = workerData;
parentPort!.postMessage(JSON.stringify(await readEnvoyFolder(folder, merge, calendarMonth)));
