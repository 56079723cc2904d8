import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const root: string = dirname(createRequire(import.meta.url).resolve('weir/package.json'));

/** A file that ships with the package, from the sources and from the build alike. */
export function assetPath(path: string): string {
  return join(root, path);
}
