// Reads one rules file and ends. It answers in JSON, which the main thread takes in faster than a cloned object.
import { parentPort, workerData } from 'node:worker_threads';
import { readRulesFile } from './file.js';

parentPort!.postMessage(JSON.stringify(await readRulesFile(workerData)));
