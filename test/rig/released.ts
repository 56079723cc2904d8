import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { scratchFolder } from './processes.js';

const RELEASE = 'a664b950befba34f911d3004834178e3fbf8701c';
const SDK_SOURCES = ['client', 'core', 'proto', 'package.json', 'tsconfig.json'];

/** Builds the released SDK from this repository's history, with the libraries that are installed now, and loads it. */
export function buildReleasedSdk(): typeof import('../../client/index.js') {
  const folder = scratchFolder();
  const [archive, outfile] = [join(folder, 'sources.tar'), join(folder, 'sdk.cjs')];
  try {
    execFileSync('git', ['archive', '--output', archive, RELEASE, ...SDK_SOURCES], { stdio: 'pipe' });
  } catch (cause) {
    throw new Error(`git cannot read the release, ${RELEASE}. In a shallow clone, run "git fetch --unshallow"`, {
      cause,
    });
  }
  execFileSync('tar', ['-xf', archive, '-C', folder]);
  buildSync({
    entryPoints: [join(folder, 'client/index.ts')],
    outfile,
    bundle: true,
    platform: 'node',
    nodePaths: [join(process.cwd(), 'node_modules')],
  });
  return createRequire(import.meta.url)(outfile);
}
