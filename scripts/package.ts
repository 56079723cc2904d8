// Runs after tsc: makes the CLI executable, builds the descriptors and the dashboard, and gives the SDK a CommonJS form.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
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

/** A bundle holds copies of its libraries, so it carries their notices: a licence file, or the head of a source file. */
function notices(...files: string[]): string {
  const texts = files.map((file) => {
    const text = readFileSync(`node_modules/${file}`, 'utf8');
    return `${dirname(file)}: ${file.endsWith('.js') ? /^(\/\/.*\n)+/.exec(text)![0] : text}`;
  });
  return `/*!\n${texts.join('\n')}*/`;
}

buildSync({
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'style.css'].map((file) => `server/dashboard/page/${file}`),
  outdir: 'dist/server/dashboard/page',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  banner: {
    js: notices(
      'preact/LICENSE',
      'uplot/LICENSE',
      'yaml/LICENSE',
      'pretty-ms/license',
      'parse-ms/license',
      'ms/license.md',
    ),
  },
});

const WIRE = '@bufbuild/protobuf/dist/esm/wire';
// A hundred small modules take longer to load than gRPC itself. The schema stays apart, since few clients need it.
const [sdk] = buildSync({
  entryPoints: ['dist/client/index.js'],
  write: false,
  bundle: true,
  format: 'esm',
  platform: 'node',
  external: ['@grpc/grpc-js', '../core/rules/schema/document.js'],
  banner: { js: notices('ms/license.md', 'ipaddr.js/LICENSE', `${WIRE}/varint.js`, `${WIRE}/binary-encoding.js`) },
}).outputFiles;
// Bundling makes each constant a variable, which V8 would read and check again at every use.
writeFileSync('dist/client/index.js', sdk!.text.replace(/^var (?=[A-Z][A-Z_\d]* = )/gm, 'const '));

buildSync({
  entryPoints: ['client', 'core', 'proto', 'runtime', 'wire'].map((folder) => `dist/${folder}/**/*.js`),
  outdir: 'dist/cjs',
  outbase: 'dist',
  format: 'cjs',
  platform: 'node',
  supported: { 'dynamic-import': false },
});
// Under this marker, TypeScript reads the same declarations as CommonJS.
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const folder of ['client', 'core', 'proto', 'runtime', 'wire', 'server']) {
  cpSync(`dist/${folder}`, `dist/cjs/${folder}`, {
    recursive: true,
    filter: (path) => path.endsWith('.d.ts') || statSync(path).isDirectory(),
  });
}
// The node stays an ES module. All that it exports is async, so CommonJS can load it at the first call.
const calls: string[] = Object.keys(await import('../server/index.js')).map(
  (name) => `exports.${name} = async (...args) => (await import('../../server/index.js')).${name}(...args);\n`,
);
writeFileSync('dist/cjs/server/index.js', calls.join(''));
