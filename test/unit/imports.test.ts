import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../rig/processes.js';

/** Lints one file of a part with the project's configuration, away from the checkout. */
function lint(part, source, other = '', rule = 'noRestrictedImports') {
  const cwd = scratchFolder();
  for (const file of ['biome.json', '.gitignore']) copyFileSync(file, join(cwd, file));
  mkdirSync(join(cwd, part), { recursive: true });
  writeFileSync(join(cwd, part, 'sample.ts'), `${source}\n`);
  if (other) writeFileSync(join(cwd, part, 'other.ts'), `${other}\n`);
  const { status, stderr } = spawnSync(resolve('node_modules/.bin/biome'), ['lint', part], { cwd, encoding: 'utf8' });
  return { status, restricted: stderr.includes(rule) };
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
  ['runtime', "export { a } from '../wire/columns.js';"],
  ['wire', "export { a } from '../client/weir.js';"],
  ['client/limits', "export { a } from '../gateway/gate.js';"],
  ['client/breakers', "export type { A } from '../weir.js';"],
  ['server', "export { a } from '../test/rig/servers.js';"],
  ['server', "export { a } from './cli/main.js';"],
  ['server/cluster', "export type { A } from '../engine/engine.js';"],
  ['server/store/redis', "export { a } from '../../sync/streams.js';"],
  ['server/health', "export type { A } from '../options.js';"],
  ['server/leases', "export { a } from '../../client/leases/leases.js';"],
])('the lint refuses in %s: %s', (part, source) => {
  expect(lint(part, source)).toEqual({ status: 1, restricted: true });
});

test.each([
  ['core/leases', "export { a } from '../limit.js';"],
  ['client', "export { a } from '../../core/limits/limit.js';"],
  ['server', "export { a } from '../../client/weir.js';"],
  ['server/cluster', "export { a } from '../../core/rules/rules.js';"],
  ['server/store/redis', "export { a } from '../../cluster/view.js';"],
])('the lint allows in %s: %s', (part, source) => {
  expect(lint(part, source)).toEqual({ status: 0, restricted: false });
});

test.each(['core', 'client', 'server'])('the lint refuses a cycle in %s, even of types', (part) => {
  const [a, b] = [
    "import type { B } from './other.js';\nexport type A = B[];",
    "import type { A } from './sample.js';\nexport type B = A[];",
  ];
  expect(lint(part, a, b, 'noImportCycles')).toEqual({ status: 1, restricted: true });
});
