// Runs after tsc: makes the CLI executable, builds the descriptors and the dashboard, and gives each entry of the
// package its other two forms: CommonJS, and one for bundlers.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { bundle, importedBuiltins, inlinedAssets, inlinedProtos, onlyLibraries, writeBundle } from './bundle.js';

const DESCRIPTORS = 'dist/proto/descriptors.binpb';
const PAGE = 'server/dashboard/page';
/** What the node gives to `runInWorker`. */
const THREADS: string[] = ['dist/server/config/thread.js', 'dist/server/config/envoy/thread.js'];
const SDK_FOLDERS: string[] = ['client', 'core', 'proto', 'runtime', 'wire'];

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
writeFileSync(DESCRIPTORS, Buffer.concat(descriptors));

await writeBundle({
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'style.css'].map((file) => `${PAGE}/${file}`),
  outdir: `dist/${PAGE}`,
  loader: { '.html': 'copy', '.svg': 'copy' },
  minify: true,
  platform: 'browser',
  target: 'es2023',
});

const threads = new Map<string, string>();
for (const path of THREADS) {
  const plugins = [importedBuiltins, inlinedAssets([], new Map())];
  const [text] = (await bundle({ entryPoints: [path], outdir: 'dist', minify: true, plugins })).values();
  threads.set(path, text!);
}
const pageFiles: string[] = ['index.html', 'icon.svg', 'main.js', 'style.css'].map((file) => `dist/${PAGE}/${file}`);
const assets = inlinedAssets([DESCRIPTORS, ...pageFiles], threads);

// Bundlers choose this form by the `module` condition. It holds the libraries too, since as they are published they
// call `require` and read files of their own, and a user's bundle can do neither.
const entries: { import?: string }[] = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports);
rmSync('dist/bundle', { recursive: true, force: true });
await writeBundle({
  entryPoints: entries.flatMap((entry) => entry.import ?? []),
  outdir: 'dist/bundle',
  outbase: 'dist',
  splitting: true,
  // Nest knows its own classes by identity, so they must be the application's.
  external: ['@nestjs/*'],
  plugins: [importedBuiltins, inlinedProtos, assets],
});

// One file, with no `import()`, which Jest refuses. pretty-ms has no CommonJS form of its own.
await writeBundle({
  entryPoints: ['dist/server/index.js'],
  outdir: 'dist/cjs/server',
  format: 'cjs',
  plugins: [onlyLibraries('pretty-ms', 'parse-ms'), assets],
});

// A hundred small modules take longer to load than gRPC itself. The schema stays apart, since few clients need it.
await writeBundle(
  {
    entryPoints: ['dist/client/index.js'],
    outdir: 'dist/client',
    allowOverwrite: true,
    external: ['@grpc/grpc-js', '../core/rules/schema/document.js'],
  },
  // Bundling makes each constant a variable, which V8 would read and check again at every use.
  (text) => text.replace(/^var (?=[A-Z][A-Z_\d]* = )/gm, 'const '),
);

await build({
  entryPoints: SDK_FOLDERS.map((folder) => `dist/${folder}/**/*.js`),
  outdir: 'dist/cjs',
  outbase: 'dist',
  format: 'cjs',
  platform: 'node',
  supported: { 'dynamic-import': false },
});
// Under this marker, TypeScript reads the same declarations as CommonJS.
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const folder of [...SDK_FOLDERS, 'server']) {
  cpSync(`dist/${folder}`, `dist/cjs/${folder}`, {
    recursive: true,
    filter: (path) => path.endsWith('.d.ts') || statSync(path).isDirectory(),
  });
}
