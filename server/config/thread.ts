// Does one job, and ends. It answers in JSON, which the main thread takes in faster than a cloned object.
import { parentPort, workerData } from 'node:worker_threads';
import { JOBS } from './jobs.js';

const { job, json }: { job: keyof typeof JOBS; json: string } = workerData;
parentPort!.postMessage(JSON.stringify(JOBS[job](JSON.parse(json)) ?? null));
