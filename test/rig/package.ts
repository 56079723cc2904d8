// Installs the package as a user would. It is built from a copy of the sources, so the checkout's dist/ stays as it is.
import { execFile } from 'node:child_process';
import { cpSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { scratchFolder } from './processes.js';

export const INSTALL_MS = 600_000;

// Inside a git hook, these would point git at the checkout.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^GIT_(DIR|INDEX|WORK)/.test(name)));

/** Resolves to what the command printed. */
export async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
    error.message += error.stdout;
    throw error;
  });
  return stdout.trim();
}

function copySources(): string {
  const copy = scratchFolder();
  const sources = readdirSync('.').filter((name) => !['.git', '.tools', 'dist', 'node_modules'].includes(name));
  for (const name of sources) cpSync(name, join(copy, name), { recursive: true });
  return copy;
}

export async function tarball(): Promise<string> {
  const copy = copySources();
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const out = scratchFolder();
  await run(copy, 'npm', 'pack', '--pack-destination', out);
  return join(out, readdirSync(out)[0]!);
}

export async function gitUrl(): Promise<string> {
  const copy = copySources();
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((s) => ['-c', s]);
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '.');
  await run(copy, 'git', ...settings, 'commit', '--no-verify', '-m', 'Sources');
  return `git+${pathToFileURL(copy)}`;
}

/** Makes the empty folder `app` a project that depends on `packages`. */
export async function install(app: string, ...packages: string[]): Promise<void> {
  writeFileSync(join(app, 'package.json'), '{ "private": true }');
  await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
}
