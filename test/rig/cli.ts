import { execFile } from 'node:child_process';
import { adopt } from './processes.js';
import { WEIR } from './servers.js';

/** Runs the built CLI to its end. `output` holds both of its streams. */
export function runWeir(args: string[], env: Record<string, string> = {}): Promise<{ code: unknown; output: string }> {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...env }, timeout: 50_000 };
    adopt(
      execFile(process.execPath, [WEIR, ...args], options, (error, stdout, stderr) =>
        resolve({ code: error ? error.code : 0, output: stdout + stderr }),
      ),
    );
  });
}
