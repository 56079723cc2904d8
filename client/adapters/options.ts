import { quote } from '../../core/error.js';
import { checkFunction, checkOptionNames, invalid } from '../../core/input.js';
import type { GateOptions } from '../gateway/types.js';

/** What a header, a parameter or a record's id usually is. */
export type KeyValue = string | number | bigint | readonly string[] | null | undefined;

/** `R` is the framework's request. */
export interface LimitOptions<R> extends Pick<GateOptions, 'policy' | 'headers'> {
  /** One limit to check, in place of the policies. */
  rule?: string | undefined;
  /** The key for `rule`. Requests that have none share one. */
  key?: string | ((request: R) => KeyValue) | undefined;
  /** The cost for `rule`. Default 1. */
  cost?: number | ((request: R) => number) | undefined;
  /** For the policies. With these, the headers that a policy names for them are not read. */
  user?: ((request: R) => KeyValue) | undefined;
  apiKey?: ((request: R) => KeyValue) | undefined;
  /** Also sheds requests by the `system` rules. Default false. */
  system?: boolean | undefined;
}

const FOR_RULE = ['key', 'cost'] as const;
const FOR_POLICIES = ['policy', 'user', 'apiKey'] as const;
const NAMES: readonly string[] = ['rule', ...FOR_RULE, ...FOR_POLICIES, 'headers', 'system'];

/** An option with no effect would leave an app with less of a limit than its author meant. `own` are one adapter's. */
export function checkLimitOptions<R>(options: LimitOptions<R>, own: readonly string[]): void {
  checkOptionNames(options, [...NAMES, ...own]);
  const direct = options.rule !== undefined;
  const idle = (direct ? FOR_POLICIES : FOR_RULE).find((name) => options[name] !== undefined);
  if (idle) throw invalid(direct ? `${idle} is for policies, so it cannot go with rule` : `${idle} needs a rule`);
  for (const name of ['user', 'apiKey'] as const) if (options[name] !== undefined) checkFunction(options[name], name);
}

export function keyText(value: KeyValue, option: string): string | undefined {
  if (typeof value === 'string') return value;
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number' || typeof value === 'bigint' || Array.isArray(value)) return String(value);
  throw invalid(`${option} must give text or a number, not ${value instanceof Promise ? 'a promise' : quote(value)}`);
}
