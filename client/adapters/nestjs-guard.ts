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
function layersOf(ofModule: Options, controller: object, handler: object): Options[] {
  let outer: Options[] = [ofModule];
  let added: Options[] = [];
  for (const { skip, policies, limits } of [controller, handler].map(decoratorsOf)) {
    if (skip) [outer, added] = [[], []];
    if (policies) outer = [{ ...ofModule, ...NO_CHECKS, policy: policies }];
    added.push(...limits.map((own) => ({ headers: ofModule.headers, skip: ofModule.skip, ...own })));
  }
  return [...outer, ...added];
}

/** Runs the limiters of each route. */
export class RouteGuard implements CanActivate {
  /** By controller too, since subclasses share their handlers. */
  private readonly routes = new WeakMap<object, WeakMap<object, Limiter[]>>();
  /** A route may have the guard twice, globally and by `@UseGuards`. */
  private readonly checked = new WeakSet<object>();

  constructor(
    private readonly weir: Weir,
    private readonly options: Options,
    private readonly host: HttpAdapterHost,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (context.getType() !== 'http') return this.passOther(context);
    const [request, response] = context.getArgs<[object, object]>();
    if (this.checked.has(request)) return true;
    this.checked.add(request);
    const { httpAdapter } = this.host;
    for (const limiter of this.limitersOf(context.getClass(), context.getHandler())) {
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

  private limitersOf(controller: object, handler: object): Limiter[] {
    const known = this.routes.get(controller)?.get(handler);
    if (known) return known;
    const framework = (this.host.httpAdapter.getType() === 'fastify' ? FASTIFY : NODE) as Framework<unknown, unknown>;
    const limiters = layersOf(this.options, controller, handler).map(
      (options) => new MiddlewareCore(this.weir, framework, options),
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
