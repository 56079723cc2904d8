// Runs after tsc: makes the CLI executable, builds the descriptors for reflection and gives the SDK a CommonJS form.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, statSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

chmodSync('dist/server/cli/main.js', 0o755);

// Two protobuf messages, joined, are one.
const descriptors: Buffer[] = ['proto', 'node_modules/grpc-health-check/proto'].map((folder) =>
  execFileSync('node_modules/.bin/buf', [
    'build',
    folder,
    '--as-file-descriptor-set',
    '--exclude-source-info',
    '-o',
    '-',
  ]),
);
writeFileSync('dist/proto/descriptors.binpb', Buffer.concat(descriptors));

buildSync({
  entryPoints: ['dist/client/index.js'],
  outdir: 'dist/cjs/client',
  format: 'cjs',
  platform: 'node',
  bundle: true,
  packages: 'external',
});
// Under this marker, TypeScript reads the same declarations as CommonJS.
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const folder of ['client', 'core', 'proto']) {
  cpSync(`dist/${folder}`, `dist/cjs/${folder}`, {
    recursive: true,
    filter: (path) => path.endsWith('.d.ts') || statSync(path).isDirectory(),
  });
}
