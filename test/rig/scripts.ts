import { execFile } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { assetPath } from '../../server/support/assets.js';
import { adopt } from './processes.js';

const SDK: string = pathToFileURL(assetPath('dist/client/index.js')).href;

/** Runs a user's script, with `connect` in scope, in a process of its own. Resolves to the JSON that it prints. */
export async function runScript(source: string, ...nodeFlags: string[]): Promise<unknown> {
  const script = `import { connect } from ${JSON.stringify(SDK)};\n${source}`;
  const args = [...nodeFlags, '--input-type=module', '--eval', script];
  const running = promisify(execFile)(process.execPath, args, { timeout: 50_000 });
  adopt(running.child);
  return JSON.parse((await running).stdout);
}
