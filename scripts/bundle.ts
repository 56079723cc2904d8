// Bundling, and the plugins that leave a bundle with no need of any other file.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, relative } from 'node:path';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import protobuf from 'protobufjs';
import { notices } from './notices.js';

/** The text of each output by its path, headed by the notices of the libraries in it. */
export async function bundle(options: BuildOptions): Promise<Map<string, string>> {
  const { outputFiles, metafile } = await build({
    format: 'esm',
    platform: 'node',
    ...options,
    bundle: true,
    write: false,
    metafile: true,
  });
  return new Map(
    outputFiles.map(({ path, text }) => {
      const { inputs } = metafile.outputs[relative('.', path).replaceAll('\\', '/')]!;
      return [path, /\.(js|css)$/.test(path) ? notices(Object.keys(inputs)) + text : text];
    }),
  );
}

export async function writeBundle(options: BuildOptions, edit = (text: string): string => text): Promise<void> {
  for (const [path, text] of await bundle(options)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, edit(text));
  }
}

/** Leaves every library outside the bundle, but for those named. */
export function onlyLibraries(...names: string[]): Plugin {
  return {
    name: 'only-libraries',
    setup: ({ onResolve }) =>
      onResolve({ filter: /^[^.]/ }, ({ path, kind }) =>
        kind === 'entry-point' || names.some((name) => `${path}/`.startsWith(`${name}/`))
          ? undefined
          : { external: true },
      ),
  };
}

/** An ES module has no `require`, so a CommonJS library gets Node's own modules through an import. */
export const importedBuiltins: Plugin = {
  name: 'imported-builtins',
  setup({ onResolve, onLoad }): void {
    onResolve({ filter: /^[^.]/ }, ({ path, kind }) =>
      kind === 'require-call' && isBuiltin(path)
        ? { path: path.replace(/^node:/, ''), namespace: 'builtin' }
        : undefined,
    );
    onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `import builtin from 'node:${path}'; module.exports = builtin;`,
    }));
  },
};

/** The .proto files that libraries read from their own folders, and whether they keep the case of field names. */
const PROTOS: Record<string, { folder: string; files: string[]; keepCase: boolean }> = {
  etcd3: { folder: 'proto', files: ['rpc.proto'], keepCase: true },
  'grpc-health-check': { folder: 'proto', files: ['health/v1/health.proto'], keepCase: true },
  '@grpc/reflection': {
    folder: 'build/proto',
    files: ['grpc/reflection/v1/reflection.proto', 'grpc/reflection/v1alpha/reflection.proto'],
    keepCase: false,
  },
};

/** Gives each of those libraries a loader that has its files already parsed. */
export const inlinedProtos: Plugin = {
  name: 'inlined-protos',
  setup({ onResolve, onLoad, initialOptions }): void {
    initialOptions.define = { ...initialOptions.define, __dirname: '""' };
    onResolve({ filter: /^@grpc\/proto-loader$/, namespace: 'file' }, ({ importer }) => {
      const library = Object.keys(PROTOS).find((name) => importer.replaceAll('\\', '/').includes(`/${name}/`));
      return library ? { path: library, namespace: 'protos' } : undefined;
    });
    onLoad({ filter: /./, namespace: 'protos' }, ({ path: library }) => {
      const { folder, files, keepCase } = PROTOS[library]!;
      const parsed = files.map((file) => [
        file,
        new protobuf.Root().loadSync(`node_modules/${library}/${folder}/${file}`, { keepCase }),
      ]);
      const contents = `import { fromJSON } from '@grpc/proto-loader';
        const parsed = ${JSON.stringify(parsed)};
        export const loadSync = (path, options) =>
          fromJSON(parsed.find(([file]) => path.replaceAll('\\\\', '/').endsWith(file))[1], options);`;
      return { contents, resolveDir: '.' };
    });
  },
};

/** Replaces server/support/assets.ts with a module that holds the text of `scripts` and the bytes of `files`. */
export function inlinedAssets(files: readonly string[], scripts: ReadonlyMap<string, string>): Plugin {
  const encoded = Object.fromEntries(files.map((file) => [file, readFileSync(file, 'base64')]));
  // Without a name of its own, a script's whole URL would stand in each line of a stack trace.
  const named = Object.fromEntries([...scripts].map(([path, text]) => [path, `${text}\n//# sourceURL=weir/${path}`]));
  const contents = `const files = ${JSON.stringify(encoded)};
    const scripts = ${JSON.stringify(named)};
    export const readAsset = (path) => Buffer.from(files[path], 'base64');
    export const scriptUrl = (path) => new URL('data:text/javascript;base64,' + Buffer.from(scripts[path]).toString('base64'));`;
  return {
    name: 'inlined-assets',
    setup: ({ onLoad }) => onLoad({ filter: /server[\\/]support[\\/]assets\.js$/ }, () => ({ contents })),
  };
}
