import type { Stats } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { type Document, isScalar, visit } from 'yaml';
import { quote, WeirError } from '../../../core/error.js';
import { checkAgainst } from '../../../core/rules/schema/document.js';
import { fingerprint } from '../../support/watch.js';
import { readText } from '../file.js';
import { MAX_RULES_BYTES, parseYaml } from '../parse.js';
import { type DomainSpec, domainSchema, type EnvoyConfig, TEXT_FIELDS } from './config.js';

const MAX_ENTRIES = 1000;

const refusal = (message: string): WeirError => new WeirError('invalid-rules', message);

/** Undefined for a link that leads nowhere, which envoyproxy/ratelimit passes over too. */
function targetOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch((error: NodeJS.ErrnoException) => {
    if (!['ENOENT', 'ENOTDIR', 'ELOOP'].includes(error.code!)) throw error;
    return undefined;
  });
}

/** Every file at any depth, through links. Hidden names are left out: Kubernetes keeps a second copy under them. */
async function filesIn(root: string): Promise<string[]> {
  const files: string[] = [];
  const folders = [root];
  const seen = new Set<string>();
  try {
    for (const folder of folders) {
      const real = await realpath(folder);
      if (seen.has(real)) continue;
      seen.add(real);
      for (const name of (await readdir(folder)).sort()) {
        if (name.startsWith('.')) continue;
        if (files.length + folders.length > MAX_ENTRIES) throw new Error(`more than ${MAX_ENTRIES} files and folders`);
        const path = join(folder, name);
        const entry = await targetOf(path);
        if (entry?.isDirectory()) folders.push(path);
        else if (entry?.isFile()) files.push(path);
      }
    }
  } catch (cause) {
    throw refusal(`${root}: ${(cause as Error).message}`);
  }
  return files;
}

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

/** With `merge`, several files may add descriptors to one domain. */
export async function readEnvoyFolder(folder: string, merge: boolean): Promise<EnvoyConfig> {
  const domains = new Map<string, DomainSpec>();
  let bytes = 0;
  for (const file of await filesIn(folder)) {
    // As envoyproxy/ratelimit reads it: in YAML 1.1, 010 is eight.
    const { data, locate } = parseYaml(await readText(file), file, {
      version: '1.1',
      lenient: true,
      prepare: keepAsTyped,
    });
    const spec = checkAgainst(domainSchema, data ?? {}, locate);
    const earlier = domains.get(spec.domain)?.descriptors;
    if (earlier && !merge) {
      throw refusal(`${locate(['domain'])}another file has the domain ${quote(spec.domain)}; see --envoy-merge`);
    }
    const taken = new Set(earlier?.map(({ match }) => match));
    const repeat = spec.descriptors.findIndex(({ match }) => taken.has(match));
    if (repeat >= 0) throw refusal(`${locate(['descriptors', `${repeat}`])}another file has this descriptor`);
    bytes += Buffer.byteLength(JSON.stringify(spec));
    if (bytes > MAX_RULES_BYTES)
      throw refusal(`${folder}: the config takes more than ${MAX_RULES_BYTES} bytes as JSON`);
    domains.set(spec.domain, { ...spec, descriptors: [...(earlier ?? []), ...spec.descriptors] });
  }
  return [...domains.values()];
}

/** Differs whenever a file in the folder has come, gone or changed. */
export async function folderFingerprint(folder: string): Promise<string> {
  return filesIn(folder).then(
    async (files) => [...files, ...(await Promise.all(files.map(fingerprint)))].join('\n'),
    (error: Error) => error.message,
  );
}
