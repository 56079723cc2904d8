import type { Check } from '../limits/check.js';
import { CHECK_FIELDS, type CheckOptions, isThenable, type KeyValue, keyText, type LimitOptions } from './options.js';

/** Gives a field from the results of the options' functions. */
type Field = (results: readonly unknown[]) => unknown;
type Template = { readonly rule: string } & Record<(typeof CHECK_FIELDS)[number], Field>;

/** Makes a request's checks from the options `rule` or `rules`. */
export class RequestChecks<R> {
  /** A function that several rules share is called once. */
  private readonly functions: ((request: R) => unknown)[] = [];
  private readonly templates: readonly Template[];

  constructor(options: Pick<LimitOptions<R>, 'rule' | 'rules' | keyof CheckOptions<R>>) {
    this.templates = (options.rules ?? [options.rule!]).map((each) => {
      const given = { ...options, ...(typeof each === 'string' ? { rule: each } : each) };
      const fields = CHECK_FIELDS.map((name) => [name, this.fieldOf(given[name])]);
      return { rule: given.rule, ...Object.fromEntries(fields) };
    });
  }

  /** Undefined if they depend on the request. */
  get fixed(): Check[] | undefined {
    return this.functions.length === 0 ? this.build([]) : undefined;
  }

  /** A promise only if a function gives one. */
  of(request: R): Check[] | Promise<Check[]> {
    const results: unknown[] = [];
    let waits = false;
    try {
      for (const read of this.functions) {
        const result = read(request);
        waits ||= isThenable(result);
        results.push(result);
      }
    } catch (error) {
      // An earlier promise that rejects unheard would end the process.
      Promise.allSettled(results);
      throw error;
    }
    return waits ? Promise.all(results).then((values) => this.build(values)) : this.build(results);
  }

  private fieldOf(option: unknown): Field {
    if (typeof option !== 'function') return () => option;
    const read = option as (request: R) => unknown;
    if (!this.functions.includes(read)) this.functions.push(read);
    const index = this.functions.indexOf(read);
    return (results) => results[index];
  }

  /** The limiter checks the values' types. */
  private build(results: readonly unknown[]): Check[] {
    return this.templates.map(({ rule, key, cost }) => ({
      rule,
      key: keyText(key(results) as KeyValue, 'key') ?? '',
      cost: cost(results) as Check['cost'],
    }));
  }
}
