import { access, constants, open, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';

/** Undefined if the file is not there. */
export function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return undefined;
    throw error;
  });
}

/** Makes a rename outlast a power cut. Not every system can sync a folder, and the file is in place either way. */
export function syncFolderOf(path: string): Promise<void> {
  return open(dirname(path))
    .then((folder) => folder.sync().finally(() => folder.close()))
    .catch(() => {});
}

/** Rejects if a file beside `path` could not be written now. It writes nothing itself. */
export async function checkFolderOf(path: string): Promise<void> {
  await access(dirname(path), constants.W_OK);
  const disk = await statfs(dirname(path)).catch(() => undefined);
  const free = process.getuid?.() === 0 ? disk?.bfree : disk?.bavail;
  if (disk && disk.blocks > 0 && free === 0) throw new Error('ENOSPC: no space left on device');
}
