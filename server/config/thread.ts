// Reads one rules file, or does one job, and ends. It answers in JSON, which the main thread takes in faster than
// a cloned object.
import { parentPort, workerData } from 'node:worker_threads';
import { readRulesFile } from './file.js';
import { JOBS } from './jobs.js';

const work: string | { job: keyof typeof JOBS; text: string; name: string } = workerData;
const answer: unknown = typeof work === 'string' ? await readRulesFile(work) : JOBS[work.job](work.text, work.name);
parentPort!.postMessage(JSON.stringify(answer));
