import { invalid } from '../../../core/input.js';
import { compileLimit, type Limit } from '../../../core/limits/limit.js';
import { Rule } from '../../../core/rules/rules.js';
import type { Entry, OwnLimit } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { keyOfEntries } from './names.js';
import { UNITS } from './units.js';

const MAX_COMPILED = 1024;

/**
 * One rule for all of a domain's descriptors that carry their own limit. The limit leads the key, so any node
 * can tell it from the key alone, and callers cannot add rules or metrics.
 */
export class OwnLimits extends Rule {
  private readonly compiled = new Map<string, Limit>();

  constructor(name: string) {
    super(name, { limit: 0, per: '1s', algorithm: 'fixed-window' });
  }

  keyOf({ requestsPerUnit, unit }: OwnLimit, entries: readonly Entry[]): string {
    const per = UNITS.find(({ wire }) => wire === unit)?.per;
    if (per === undefined) throw invalid(`a descriptor's own limit has the unknown unit ${unit}`);
    return `${requestsPerUnit}/${per}/${keyOfEntries(entries)}`;
  }

  override limitFor(key: string): Limit {
    const [rate, limit, per] = /^(\d{1,10})\/(\w{2,4})\//.exec(key) ?? [''];
    let found = this.compiled.get(rate);
    if (found === undefined) {
      if (!UNITS.some((unit) => unit.per === per)) return this.base;
      if (this.compiled.size >= MAX_COMPILED) this.compiled.clear();
      found = compileLimit(this.base.rule, { limit: Number(limit), per: per!, algorithm: 'fixed-window' });
      this.compiled.set(rate, found);
    }
    return found;
  }
}
