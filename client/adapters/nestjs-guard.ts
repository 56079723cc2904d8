import { type CanActivate, type ExecutionContext, HttpException, Inject, Injectable } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { invalid } from '../../core/input.js';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import { FASTIFY } from './fastify-messages.js';
import type { Framework } from './inbound.js';
import { asError, MiddlewareCore } from './middleware-core.js';
import { decoratorsOf } from './nestjs-decorators.js';
import { NODE } from './node-messages.js';
import { CHECK_FIELDS, type LimitOptions } from './options.js';

type Options = LimitOptions<unknown>;
type Limiter = MiddlewareCore<unknown, unknown>;
/** `source` is what the module or a decorator was given, and so is the same on every route that it covers. */
type Layer<T> = readonly [source: object, T];

/** The token of the one guard that the module makes. */
export const ROUTE_GUARD = 'weir:route-guard';
const NO_CHECKS = Object.fromEntries(['rule', 'rules', ...CHECK_FIELDS].map((name) => [name, undefined]));

/** A refusal. Its headers are already set on the response. */
export class LimitException extends HttpException {
  constructor(readonly answer: GateAnswer) {
    super({ statusCode: answer.status, message: answer.message }, answer.status);
  }
}

/** The options of each limiter on a route, outermost first. */
function layersOf(ofModule: Options, controller: object, handler: object): Layer<Options>[] {
  let outer: Layer<Options>[] = [[ofModule, ofModule]];
  let added: Layer<Options>[] = [];
  for (const { skip, policies, limits } of [controller, handler].map(decoratorsOf)) {
    if (skip) [outer, added] = [[], []];
    if (policies) outer = [[policies, { ...ofModule, ...NO_CHECKS, policy: policies }]];
    for (const own of limits) added.push([own, { headers: ofModule.headers, skip: ofModule.skip, ...own }]);
  }
  return [...outer, ...added];
}

/** Runs the limiters of each route. */
export class RouteGuard implements CanActivate {
  /** By controller too, since subclasses share their handlers. */
  private readonly routes = new WeakMap<object, WeakMap<object, Layer<Limiter>[]>>();
  /** What each request has met. A route may have the guard twice, and a handler may pass a request on to another route. */
  private readonly checked = new WeakMap<object, readonly Layer<Limiter>[]>();

  constructor(
    private readonly weir: Weir,
    private readonly options: Options,
    private readonly host: HttpAdapterHost,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (context.getType() !== 'http') return this.passOther(context);
    const [request, response] = context.getArgs<[object, object]>();
    const met = this.checked.get(request) ?? [];
    const due = this.limitersOf(context.getClass(), context.getHandler()).filter(
      ([source]) => !met.some(([earlier]) => earlier === source),
    );
    this.checked.set(request, [...met, ...due]);
    const { httpAdapter } = this.host;
    for (const [, limiter] of due) {
      const made = limiter.decide(request, response);
      const answer = made instanceof Promise ? await made.catch((error) => Promise.reject(asError(error))) : made;
      // Something else, such as a timeout, may have answered meanwhile.
      if (!httpAdapter.isHeadersSent(response)) {
        for (const [name, value] of Object.entries(answer.headers)) httpAdapter.setHeader(response, name, value);
      }
      if (!answer.allowed) throw new LimitException(answer);
    }
    return true;
  }

  /** A decorator with no effect would leave a handler with less of a limit than its author meant. */
  private passOther(context: ExecutionContext): true {
    const { limits, policies } = decoratorsOf(context.getHandler());
    const ofClass = decoratorsOf(context.getClass());
    if (limits.length + ofClass.limits.length === 0 && !(policies ?? ofClass.policies)) return true;
    throw invalid(`@Limit and @UsePolicies are for HTTP routes, not ${context.getType()}; call weir.acquire there`);
  }

  private limitersOf(controller: object, handler: object): Layer<Limiter>[] {
    const known = this.routes.get(controller)?.get(handler);
    if (known) return known;
    const framework = (this.host.httpAdapter.getType() === 'fastify' ? FASTIFY : NODE) as Framework<unknown, unknown>;
    const limiters = layersOf(this.options, controller, handler).map(
      ([source, options]): Layer<Limiter> => [source, new MiddlewareCore(this.weir, framework, options)],
    );
    this.routes.set(controller, (this.routes.get(controller) ?? new WeakMap()).set(handler, limiters));
    return limiters;
  }
}

/** For `@UseGuards`, or for an `APP_GUARD` of your own, to limit after authentication. */
export class WeirGuard implements CanActivate {
  constructor(private readonly guard: CanActivate) {}

  canActivate(context: ExecutionContext): ReturnType<CanActivate['canActivate']> {
    return this.guard.canActivate(context);
  }
}

// Called by hand, so that the rest of the SDK need not be compiled with experimental decorators.
Inject(ROUTE_GUARD)(WeirGuard, undefined, 0);
Injectable()(WeirGuard);
