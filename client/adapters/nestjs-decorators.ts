import { type CustomDecorator, SetMetadata } from '@nestjs/common';
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { checkLimitOptions, type LimitOptions } from './options.js';

// Strings, so that the ES module and CommonJS forms of this file agree.
const LIMITS = 'weir:limits';
const POLICIES = 'weir:policies';
const SKIP = 'weir:skip';

/** `R` is the platform's request, and `S` its response. */
export type RouteLimitOptions<R, S> = Omit<LimitOptions<R, S>, 'policy' | 'user' | 'apiKey'>;

/** What the decorators of one controller or one handler say. */
export interface Decorated {
  readonly limits: readonly LimitOptions<unknown>[];
  readonly policies: readonly string[] | undefined;
  readonly skip: boolean;
}

export function decoratorsOf(target: object): Decorated {
  return {
    limits: Reflect.getMetadata(LIMITS, target) ?? [],
    policies: Reflect.getMetadata(POLICIES, target),
    skip: Reflect.getMetadata(SKIP, target) === true,
  };
}

export function checkNestOptions<R, S>(options: LimitOptions<R, S>, own: readonly string[]): void {
  checkLimitOptions(options, own);
  if ('onRefused' in options) throw invalid('in place of onRefused, catch LimitException in an exception filter');
}

/** Checks a rule, or several as one decision, on a controller or a handler. The limits further out still apply. */
export function Limit<R = unknown, S = unknown>(options: RouteLimitOptions<R, S>): ClassDecorator & MethodDecorator {
  checkNestOptions(options, []);
  if ((options.rule ?? options.rules) === undefined) {
    throw invalid('@Limit needs a rule or rules; to choose policies, use @UsePolicies');
  }
  return (target: object, _key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const owner: object = descriptor?.value ?? target;
    // Decorators run from the bottom up, and limits from the top down.
    Reflect.defineMetadata(LIMITS, [options, ...decoratorsOf(owner).limits], owner);
  };
}

/** Applies only these policies to a controller or a handler, in place of what the module checks. */
export function UsePolicies(...names: string[]): CustomDecorator {
  if (names.length === 0 || names.some((name) => typeof name !== 'string')) {
    throw invalid(`@UsePolicies needs one or more names, not ${quote(names)}`);
  }
  return SetMetadata(POLICIES, names);
}

/** Frees a controller or a handler from all that is set further out. Its own decorators still apply. */
export function SkipLimits(): CustomDecorator {
  return SetMetadata(SKIP, true);
}
