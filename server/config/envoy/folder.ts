import { type Document, isScalar, visit } from 'yaml';
import { fingerprint } from '../../support/watch.js';
import { filesIn, readText } from '../file.js';
import { parseYaml } from '../parse.js';
import { type EnvoyConfig, TEXT_FIELDS } from './config.js';
import { ConfigJoiner } from './join.js';

/** `value: 007` and `value: no` match those very characters. */
function keepAsTyped(document: Document): void {
  visit(document, {
    Pair: (_, { key, value }) => {
      const field = isScalar(key) ? String(key.value) : '';
      if (field === 'metadata') return visit.SKIP;
      if (TEXT_FIELDS.includes(field) && isScalar(value) && value.value !== null) value.value = value.source;
      return undefined;
    },
  });
}

/** With `merge`, several files may add descriptors to one domain. See `EnvoyOptions` for `calendarMonth`. */
export async function readEnvoyFolder(
  folder: string,
  merge: boolean,
  calendarMonth: boolean = false,
): Promise<EnvoyConfig> {
  const joiner = new ConfigJoiner(folder, 'file', merge, calendarMonth);
  for (const file of await filesIn(folder)) {
    // As envoyproxy/ratelimit reads it: in YAML 1.1, 010 is eight.
    const { data, locate } = parseYaml(await readText(file), file, {
      version: '1.1',
      lenient: true,
      prepare: keepAsTyped,
    });
    joiner.add(data ?? {}, locate);
  }
  return joiner.config;
}

/** Differs whenever a file in the folder has come, gone or changed. */
export async function folderFingerprint(folder: string): Promise<string> {
  return filesIn(folder).then(
    async (files) => [...files, ...(await Promise.all(files.map(fingerprint)))].join('\n'),
    (error: Error) => error.message,
  );
}
