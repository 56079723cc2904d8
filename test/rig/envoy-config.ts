// Files in the format of Envoy's rate limit service.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './processes.js';

export function folderWith(...texts: string[]): string {
  const folder = scratchFolder();
  for (const [i, text] of texts.entries()) writeFileSync(join(folder, `${i}.yaml`), text);
  return folder;
}

export const config = (...descriptors: string[]): string =>
  `domain: shop\ndescriptors:\n${descriptors.map((d) => `  - ${d}\n`).join('')}`;

export const users = (limit: number): string =>
  config(`{ key: user, rate_limit: { unit: year, requests_per_unit: ${limit} } }`);
