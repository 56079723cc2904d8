import { quote } from '../../core/error.js';
import { checkFunction, checkLength, checkOptionNames, invalid, isMapping, MAX_CHECKS } from '../../core/input.js';
import { type CallTerms, TERM_NAMES } from '../../core/limits/call-terms.js';
import { FLOW_NAMES } from '../../core/limits/flow.js';
import type { GateOptions } from '../gateway/types.js';

/** What a header, a parameter or a record's id usually is. */
export type KeyValue = string | number | bigint | readonly string[] | null | undefined;

export type Awaitable<T> = T | PromiseLike<T>;

/** A database's null counts as no value. */
type TermOptions<R> = {
  [Name in keyof CallTerms]: CallTerms[Name] | ((request: R) => Awaitable<CallTerms[Name] | null>);
};

/** The fields of a check, each a value or a function of the framework's request `R`. */
export interface CheckOptions<R> extends TermOptions<R> {
  /** Requests that have no key share one. */
  key?: string | ((request: R) => Awaitable<KeyValue>) | undefined;
  /** Default 1. */
  cost?: number | ((request: R) => Awaitable<number>) | undefined;
  /** Tenants share a contended key evenly. */
  tenant?: string | ((request: R) => Awaitable<KeyValue>) | undefined;
  /** One of the rule's or the system's `priorities`. Never take it from what a visitor can write. */
  priority?: string | ((request: R) => Awaitable<string | null | undefined>) | undefined;
}

/** `R` is the framework's request, and `S` its response. */
export interface LimitOptions<R, S = unknown> extends CheckOptions<R>, Pick<GateOptions, 'policy' | 'headers'> {
  /** One limit to check, in place of the policies. */
  rule?: string | undefined;
  /** Several, as one decision. Each takes the fields that it leaves out from these options. */
  rules?: readonly (string | (CheckOptions<R> & { rule: string }))[] | undefined;
  /** For the policies. With these, the headers that a policy names for them are not read. */
  user?: ((request: R) => Awaitable<KeyValue>) | undefined;
  apiKey?: ((request: R) => Awaitable<KeyValue>) | undefined;
  /** Also sheds requests by the `system` rules. Default false. */
  system?: boolean | undefined;
  /** True lets a request through unchecked and uncharged. */
  skip?: ((request: R) => Awaitable<boolean>) | undefined;
  /** True gives a request's charge back once it is answered. One whose caller left before that stays charged. */
  refundIf?: ((request: R, response: S) => Awaitable<boolean>) | undefined;
}

export const CHECK_FIELDS = ['key', 'cost', ...TERM_NAMES] as const;
const FOR_POLICIES = ['policy', 'user', 'apiKey'] as const;
const FUNCTIONS: readonly string[] = ['user', 'apiKey', 'skip', 'refundIf', 'onRefused'];
const NAMES: readonly string[] = [
  ...new Set(['rule', 'rules', ...CHECK_FIELDS, ...FLOW_NAMES, ...FOR_POLICIES, 'headers', 'system', ...FUNCTIONS]),
];

export function checkFlowOptions(options: { tenant?: unknown; priority?: unknown }): void {
  for (const name of FLOW_NAMES) {
    const value = options[name];
    if (value !== undefined && typeof value !== 'string' && typeof value !== 'function') {
      throw invalid(`${name} must be a string or a function, not ${quote(value)}`);
    }
  }
}

function checkRuleList(rules: unknown): void {
  if (!Array.isArray(rules) || rules.length === 0) {
    throw invalid(`rules must be a list of one or more names or { rule, key }, not ${quote(rules)}`);
  }
  checkLength(rules.length, 'rules', MAX_CHECKS);
  for (const each of rules) {
    if (isMapping(each)) checkOptionNames(each, ['rule', ...CHECK_FIELDS, ...FLOW_NAMES], 'a field of a rule');
    if (isMapping(each)) checkFlowOptions(each);
    if (typeof (each?.rule ?? each) !== 'string') throw invalid(`each of rules needs a name, not ${quote(each)}`);
  }
}

/** An option with no effect would leave an app with less of a limit than its author meant. `own` are one adapter's. */
export function checkLimitOptions<R, S>(options: LimitOptions<R, S>, own: readonly string[]): void {
  checkOptionNames(options, [...NAMES, ...own]);
  checkFlowOptions(options);
  const { rule, rules } = options;
  if (rule !== undefined && rules !== undefined) throw invalid('give either rule or rules, not both');
  if (rules !== undefined) checkRuleList(rules);
  const direct = (rule ?? rules) !== undefined;
  const idle = (direct ? FOR_POLICIES : CHECK_FIELDS).find((name) => options[name] !== undefined);
  if (idle) throw invalid(direct ? `${idle} is for policies, so it cannot go with rule` : `${idle} needs a rule`);
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && FUNCTIONS.includes(name)) checkFunction(value, name);
  }
}

/** Not `instanceof Promise`: a database's query is often only a thenable. */
export function isThenable<T>(value: Awaitable<T>): value is PromiseLike<T> {
  return typeof value === 'object' && typeof (value as PromiseLike<T> | null)?.then === 'function';
}

export function keyText(value: KeyValue, option: string): string | undefined {
  if (typeof value === 'string') return value;
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number' || typeof value === 'bigint' || Array.isArray(value)) return String(value);
  throw invalid(`${option} must give text or a number, not ${quote(value)}`);
}
