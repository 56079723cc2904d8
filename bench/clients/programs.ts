// The load programs of the Python and Go clients. `make bench` builds them.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { adopt } from '../../test/rig/processes.js';

export const PROGRAMS = {
  Python: ['.tools/venv/bin/python', 'bench/clients/load.py', '--mode', 'threads'],
  'Python asyncio': ['.tools/venv/bin/python', 'bench/clients/load.py', '--mode', 'asyncio'],
  Go: ['.tools/bin/go-load'],
} as const;
export type ProgramName = keyof typeof PROGRAMS;

/** In ms from the start. It was charged at some time between the two. */
export type Admission = [askedAt: number, answeredAt: number];

export interface Load {
  decisions: number;
  allowed: number;
  degraded: number;
  seconds: number;
  /** Only with a `rate`. */
  admitted: Admission[];
}

export async function runLoad(name: ProgramName, options: Record<string, string | number>): Promise<Load> {
  const [command, ...args] = PROGRAMS[name];
  const flags = Object.entries(options).flatMap(([option, value]) => [`--${option}`, `${value}`]);
  const env = { ...process.env, PYTHONPATH: 'sdk/python/src' };
  const running = promisify(execFile)(command, [...args, ...flags], { env, timeout: 120_000, maxBuffer: 2 ** 26 });
  adopt(running.child);
  const load: Load = JSON.parse((await running).stdout);
  if (load.degraded > 0) throw new Error(`${name}: ${load.degraded} decisions were degraded`);
  return load;
}
