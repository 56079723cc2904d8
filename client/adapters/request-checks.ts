import { TERM_NAMES } from '../../core/limits/call-terms.js';
import { FLOW_NAMES } from '../../core/limits/flow.js';
import type { Check } from '../limits/check.js';
import { type CheckOptions, isThenable, type KeyValue, keyText, type LimitOptions } from './options.js';

type Reader<R> = (request: R) => unknown;

/** A fixed `value`, or the result of the function at `index`. */
interface Field {
  readonly value: unknown;
  readonly index: number;
}

interface Template {
  readonly rule: string;
  readonly key: Field;
  readonly cost: Field;
  /** Only those that are given. */
  readonly terms: readonly (readonly [name: string, Field])[];
}

const pick = ({ value, index }: Field, results: readonly unknown[]): unknown => (index < 0 ? value : results[index]);

/** The limiter checks the values' types. */
function checkOf({ rule, key, cost, terms }: Template, results: readonly unknown[]): Check {
  const check = {
    rule,
    key: keyText(pick(key, results) as KeyValue, 'key') ?? '',
    cost: pick(cost, results) as Check['cost'],
  };
  for (const [name, field] of terms) {
    const value = pick(field, results);
    (check as Record<string, unknown>)[name] = name === 'tenant' ? keyText(value as KeyValue, name) : value;
  }
  return check;
}

/** Makes a request's checks from the options `rule` or `rules`. */
export class RequestChecks<R> {
  /** A function that several rules share is called once. */
  private readonly functions: Reader<R>[] = [];
  private readonly templates: readonly Template[];

  constructor(options: Pick<LimitOptions<R>, 'rule' | 'rules' | keyof CheckOptions<R>>) {
    this.templates = (options.rules ?? [options.rule!]).map((each) => {
      const given = { ...options, ...(typeof each === 'string' ? { rule: each } : each) };
      // The tenant and priority of the whole request reach the gate with the request.
      const ownFlow = FLOW_NAMES.filter((name) => given[name] !== options[name]);
      const terms = [...TERM_NAMES, ...ownFlow].filter((name) => given[name] !== undefined);
      return {
        rule: given.rule,
        key: this.fieldOf(given.key),
        cost: this.fieldOf(given.cost),
        terms: terms.map((name) => [name, this.fieldOf(given[name])]),
      };
    });
  }

  /** Undefined if they depend on the request. */
  get fixed(): Check[] | undefined {
    return this.functions.length === 0 ? this.build([]) : undefined;
  }

  /** A promise only if a function gives one. */
  of(request: R): Check[] | Promise<Check[]> {
    const { functions } = this;
    const results: unknown[] = new Array(functions.length);
    let waits = false;
    try {
      for (let i = 0; i < functions.length; i++) {
        results[i] = functions[i]!(request);
        waits ||= isThenable(results[i]);
      }
    } catch (error) {
      // An earlier promise that rejects unheard would end the process.
      Promise.allSettled(results);
      throw error;
    }
    return waits ? this.buildLater(results) : this.build(results);
  }

  private fieldOf(value: unknown): Field {
    const read = value as Reader<R>;
    if (typeof value === 'function' && !this.functions.includes(read)) this.functions.push(read);
    return { value, index: this.functions.indexOf(read) };
  }

  private build(results: readonly unknown[]): Check[] {
    const { templates } = this;
    return templates.length === 1 ? [checkOf(templates[0]!, results)] : templates.map((each) => checkOf(each, results));
  }

  private async buildLater(results: readonly unknown[]): Promise<Check[]> {
    return this.build(await Promise.all(results));
  }
}
