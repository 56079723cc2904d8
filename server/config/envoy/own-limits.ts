import { invalid } from '../../../core/input.js';
import { compileLimit, type Limit } from '../../../core/limits/limit.js';
import { Rule } from '../../../core/rules/rules.js';
import { type Entry, type OwnLimit, RateLimit_Unit } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { keyOfEntries } from './names.js';
import { CALENDAR_MONTH, UNITS } from './units.js';

const MAX_COMPILED = 1024;

/**
 * One rule for all of a domain's descriptors that carry their own limit. The limit leads the key, so any node
 * can tell it from the key alone, and callers cannot add rules or metrics.
 */
export class OwnLimits extends Rule {
  private readonly compiled = new Map<string, Limit>();

  constructor(
    name: string,
    private readonly calendarMonth: boolean,
  ) {
    super(name, { limit: 0, per: '1s', algorithm: 'fixed-window' });
  }

  keyOf({ requestsPerUnit, unit }: OwnLimit, entries: readonly Entry[]): string {
    const monthly = this.calendarMonth && unit === RateLimit_Unit.MONTH;
    const per = monthly ? CALENDAR_MONTH : UNITS.find(({ wire }) => wire === unit)?.per;
    if (per === undefined) throw invalid(`a descriptor's own limit has the unknown unit ${unit}`);
    return `${requestsPerUnit}/${per}/${keyOfEntries(entries)}`;
  }

  override limitFor(key: string): Limit {
    const [rate, limit, per] = /^(\d{1,10})\/(\w{2,5})\//.exec(key) ?? [''];
    let found = this.compiled.get(rate);
    if (found === undefined) {
      const monthly = per === CALENDAR_MONTH;
      if (!monthly && !UNITS.some((unit) => unit.per === per)) return this.base;
      if (this.compiled.size >= MAX_COMPILED) this.compiled.clear();
      const period = monthly ? { resets: 'monthly' as const } : { per: per!, algorithm: 'fixed-window' as const };
      found = compileLimit(this.base.rule, { limit: Number(limit), ...period });
      this.compiled.set(rate, found);
    }
    return found;
  }
}
