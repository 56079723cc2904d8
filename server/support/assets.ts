// Files that ship with the package. In its CommonJS form and in that for bundlers, the build replaces this module with
// one that holds the files which scripts/package.ts lists.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';

const root: string = dirname(createRequire(import.meta.url).resolve('weir/package.json'));

/** From the sources and from the build alike. A bundle has no paths, so nothing in `weir/server` may use this. */
export function assetPath(path: string): string {
  return join(root, path);
}

export function readAsset(path: string): Buffer {
  return readFileSync(assetPath(path));
}

/** What a `Worker` is started on. */
export function scriptUrl(path: string): URL {
  return pathToFileURL(assetPath(path));
}
