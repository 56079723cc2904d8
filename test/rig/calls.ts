import type { Weir } from '../../client/index.js';

export const fail = (): Promise<never> => Promise.reject(new Error('down'));
export const succeed = (): Promise<void> => Promise.resolve();

/** Makes one protected call, and resolves to whether it reached the dependency. */
export async function reaches(weir: Weir, name: string, key: string, dependency: () => unknown): Promise<boolean> {
  let reached = false;
  const call = async (): Promise<unknown> => {
    reached = true;
    return dependency();
  };
  await weir.protect(name, call, { key, fallback: () => undefined });
  return reached;
}
