import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../rig/processes.js';

/** Lints one file of a part with the project's configuration, away from the checkout. */
function lint(part, source) {
  const cwd = scratchFolder();
  for (const file of ['biome.json', '.gitignore']) copyFileSync(file, join(cwd, file));
  mkdirSync(join(cwd, part), { recursive: true });
  writeFileSync(join(cwd, part, 'sample.ts'), `${source}\n`);
  const { status, stderr } = spawnSync(resolve('node_modules/.bin/biome'), ['lint', part], { cwd, encoding: 'utf8' });
  return { status, restricted: stderr.includes('noRestrictedImports') };
}

test.each([
  ['core', "export { a } from '../../client/weir.js';"],
  ['core', "export { a } from '../../proto/gen/weir/v1/limiter.js';"],
  ['core', "export { a } from 'node:fs';"],
  ['core', "export { a } from 'node:fs/promises';"],
  ['core/leases', "export type { A } from '../../server/store/memory.js';"],
  ['client', "import '../../server/node.js';"],
  ['client', "await import('../../server/node.js');"],
  ['client/connection', "export { a } from 'ioredis';"],
  ['client', "export { a } from 'etcd3';"],
  ['server', "export { a } from '../rig/servers.js';"],
])('the lint refuses in %s: %s', (part, source) => {
  expect(lint(part, source)).toEqual({ status: 1, restricted: true });
});

test.each([
  ['core/leases', "export { a } from '../limit.js';"],
  ['client', "export { a } from '../../core/limits/limit.js';"],
  ['server', "export { a } from '../../client/weir.js';"],
])('the lint allows in %s: %s', (part, source) => {
  expect(lint(part, source)).toEqual({ status: 0, restricted: false });
});
