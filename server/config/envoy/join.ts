import { quote, WeirError } from '../../../core/error.js';
import { checkAgainst } from '../../../core/rules/schema/document.js';
import { MAX_RULES_BYTES } from '../parse.js';
import { type DomainSpec, domainSchema, type EnvoyConfig } from './config.js';

export const refusal = (message: string): WeirError => new WeirError('invalid-rules', message);

/** Checks the parts of a config, which are files or xDS resources, and joins them into one. */
export class ConfigJoiner {
  private readonly domains = new Map<string, DomainSpec>();
  private readonly schema: ReturnType<typeof domainSchema>;
  private bytes = 0;

  /** `origin` and `part` are for messages. See `EnvoyOptions` for `merge` and `calendarMonth`. */
  constructor(
    private readonly origin: string,
    private readonly part: 'file' | 'resource',
    private readonly merge: boolean,
    calendarMonth: boolean,
  ) {
    this.schema = domainSchema(calendarMonth);
  }

  get config(): EnvoyConfig {
    return [...this.domains.values()];
  }

  /** `locate` gives the start of a message about a field of `data`. */
  add(data: unknown, locate: (path: string[]) => string): void {
    const spec = checkAgainst(this.schema, data, locate);
    const earlier = this.domains.get(spec.domain)?.descriptors;
    if (earlier && !this.merge) {
      throw refusal(
        `${locate(['domain'])}another ${this.part} has the domain ${quote(spec.domain)}; see --envoy-merge`,
      );
    }
    const taken = new Set(earlier?.map(({ match }) => match));
    const repeat = spec.descriptors.findIndex(({ match }) => taken.has(match));
    if (repeat >= 0) throw refusal(`${locate(['descriptors', `${repeat}`])}another ${this.part} has this descriptor`);
    this.bytes += Buffer.byteLength(JSON.stringify(spec));
    if (this.bytes > MAX_RULES_BYTES)
      throw refusal(`${this.origin}: the config takes more than ${MAX_RULES_BYTES} bytes as JSON`);
    this.domains.set(spec.domain, { ...spec, descriptors: [...(earlier ?? []), ...spec.descriptors] });
  }
}
