import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { freePort, Program, scratchFolder } from './processes.js';
import type { NodeProcess } from './servers.js';

const RELEASE = 'a664b950befba34f911d3004834178e3fbf8701c';
const SDK_SOURCES = ['client', 'core', 'proto', 'package.json', 'tsconfig.json'];

/** A folder with these parts of the release, from this repository's history, and the libraries that are installed now. */
export function releasedSources(...paths: string[]): string {
  const folder = scratchFolder();
  const archive = join(folder, 'sources.tar');
  try {
    execFileSync('git', ['archive', '--output', archive, RELEASE, ...paths], { stdio: 'pipe' });
  } catch (cause) {
    throw new Error(`git cannot read the release, ${RELEASE}. In a shallow clone, run "git fetch --unshallow"`, {
      cause,
    });
  }
  execFileSync('tar', ['-xf', archive, '-C', folder]);
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  return folder;
}

/** Builds the released SDK, and loads it. */
export function buildReleasedSdk(): typeof import('../../client/index.js') {
  const folder = releasedSources(...SDK_SOURCES);
  const outfile = join(folder, 'sdk.cjs');
  buildSync({ entryPoints: [join(folder, 'client/index.ts')], outfile, bundle: true, platform: 'node' });
  return createRequire(import.meta.url)(outfile);
}

/** Builds the released node, without its dashboard. The result runs its `weir serve` on free ports. */
export function buildReleasedNode(): (...flags: string[]) => Promise<NodeProcess> {
  const cwd = releasedSources(...SDK_SOURCES, 'server', 'lua');
  const entryPoints = ['client', 'core', 'proto', 'server'].map((part) => `${part}/**/*.ts`);
  buildSync({ absWorkingDir: cwd, entryPoints, outdir: 'dist', outbase: '.', platform: 'node', format: 'esm' });
  const descriptors = ['build', 'proto', '--as-file-descriptor-set', '-o', 'dist/proto/descriptors.binpb'];
  execFileSync(resolve('node_modules/.bin/buf'), descriptors, { cwd });
  return async (...flags) => {
    const [address, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const args = [join(cwd, 'dist/server/cli/main.js'), 'serve', '--listen', address, '--http', http, ...flags];
    return Object.assign(await new Program(process.execPath, args, /Weir is listening/).start(), { address, http });
  };
}
