import type { KeyCount, Usage } from '../../proto/gen/weir/v1/limiter.js';
import { callsOf, heaviestKeys, refusalsOf } from './key-counts.js';

/** Half of a rule's periods are its latest seconds, as many as a node's charts show. The older ones grow longer. */
const PERIODS_A_RULE = 256;
/** These two are shared between the rules, so that many rules take no more memory than a few. */
const PERIODS = 16_384;
const KEYS_A_PERIOD = 256;
/** The periods, and the keys, that a rule may have however many rules there are. */
const FEWEST = 4;
/** A report ends with the period that takes it past this many keys. */
const KEYS_A_REPORT = 1024;

interface Period {
  readonly from: number;
  readonly to: number;
  readonly usage: Usage;
}

function sum<Name extends string>(
  names: readonly Name[],
  a: Record<Name, number> | undefined,
  b: Record<Name, number> | undefined,
): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, (a?.[name] ?? 0) + (b?.[name] ?? 0)])) as Record<Name, number>;
}

function merged({ from, usage: a }: Period, { to, usage: b }: Period, mostKeys: number): Period {
  const keys = new Map<string, KeyCount>(a.keys.map((each) => [each.key, each]));
  for (const each of b.keys) {
    keys.set(each.key, { key: each.key, ...sum(['allowed', 'refused', 'shadowed'], keys.get(each.key), each) });
  }
  const usage: Usage = {
    ...b,
    ...sum(['allowed', 'refused', 'shadowed', 'degraded', 'leased'], a, b),
    keys: heaviestKeys([...keys.values()], mostKeys, callsOf, refusalsOf),
    duplicates: sum(['allowed', 'refused', 'shadowed', 'degraded'], a.duplicates, b.duplicates),
  };
  return { from, to, usage };
}

/** Of the older half of the periods: the first of the two neighbours that are the shortest together. */
function shortestPair(periods: readonly Period[]): number {
  const span = (i: number): number => periods[i + 1]!.to - periods[i]!.from;
  let best = 0;
  for (let i = 1; i + 1 < periods.length / 2; i++) if (span(i) < span(best)) best = i;
  return best;
}

/** Counts that wait for the end of an outage, with their times. Memory is bounded, and no count is lost. */
export class HeldUsage {
  private readonly byRule = new Map<string, Period[]>();

  get empty(): boolean {
    return this.byRule.size === 0;
  }

  add(entries: readonly Usage[], from: number, to: number): void {
    for (const { rule } of entries) if (!this.byRule.has(rule)) this.byRule.set(rule, []);
    const partOf = (whole: number): number => Math.max(FEWEST, Math.floor(whole / this.byRule.size));
    const [mostPeriods, mostKeys] = [Math.min(PERIODS_A_RULE, partOf(PERIODS)), partOf(KEYS_A_PERIOD)];
    for (const usage of entries) {
      const keys = heaviestKeys(usage.keys, mostKeys, callsOf, refusalsOf);
      this.byRule.get(usage.rule)!.push({ from, to, usage: { ...usage, keys, allowedKeys: [] } });
    }
    for (const periods of this.byRule.values()) {
      while (periods.length > mostPeriods) {
        const i = shortestPair(periods);
        periods.splice(i, 2, merged(periods[i]!, periods[i + 1]!, mostKeys));
      }
    }
  }

  /** Up to `most` entries for one report. */
  take(most: number, now: number): Usage[] {
    const entries: Usage[] = [];
    let keys = 0;
    for (const [rule, periods] of this.byRule) {
      while (periods.length > 0) {
        if (entries.length >= most || keys >= KEYS_A_REPORT) return entries;
        const { from, to, usage } = periods.pop()!;
        entries.push({ ...usage, ageMs: Math.round(now - to), spanMs: Math.round(to - from) });
        keys += usage.keys.length;
      }
      this.byRule.delete(rule);
    }
    return entries;
  }
}
