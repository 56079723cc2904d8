import { type Document, isScalar, visit } from 'yaml';
import { quote, WeirError } from '../../../core/error.js';
import { checkAgainst } from '../../../core/rules/schema/document.js';
import { fingerprint } from '../../support/watch.js';
import { filesIn, readText } from '../file.js';
import { MAX_RULES_BYTES, parseYaml } from '../parse.js';
import { type DomainSpec, domainSchema, type EnvoyConfig, TEXT_FIELDS } from './config.js';

const refusal = (message: string): WeirError => new WeirError('invalid-rules', message);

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
  const domains = new Map<string, DomainSpec>();
  const schema = domainSchema(calendarMonth);
  let bytes = 0;
  for (const file of await filesIn(folder)) {
    // As envoyproxy/ratelimit reads it: in YAML 1.1, 010 is eight.
    const { data, locate } = parseYaml(await readText(file), file, {
      version: '1.1',
      lenient: true,
      prepare: keepAsTyped,
    });
    const spec = checkAgainst(schema, data ?? {}, locate);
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
