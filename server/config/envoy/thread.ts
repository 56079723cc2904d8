// Reads one config, from a folder or from xDS resources, and ends.
import { parentPort, workerData } from 'node:worker_threads';
import { readEnvoyFolder } from './folder.js';
import { readResources } from './resources.js';

const { folder, resources, merge, calendarMonth } = workerData;
const config = resources
  ? readResources(resources, merge, calendarMonth)
  : await readEnvoyFolder(folder, merge, calendarMonth);
parentPort!.postMessage(JSON.stringify(config));
