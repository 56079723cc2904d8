import type {
  CanActivate,
  DynamicModule,
  FactoryProvider,
  ModuleMetadata,
  OnApplicationShutdown,
} from '@nestjs/common';
import { APP_GUARD, HttpAdapterHost } from '@nestjs/core';
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { type ConnectOptions, connect, type Weir } from '../index.js';
import { checkNestOptions } from './nestjs-decorators.js';
import { ROUTE_GUARD, RouteGuard } from './nestjs-guard.js';
import type { LimitOptions } from './options.js';

export type { Decided } from './middleware-core.js';
export { Limit, type RouteLimitOptions, SkipLimits, UsePolicies } from './nestjs-decorators.js';
export { LimitException, WeirGuard } from './nestjs-guard.js';

/** The token of the client, for `@Inject(WEIR)`. */
export const WEIR = 'weir:client';
const SETUP = 'weir:setup';

/** `R` is the platform's request, and `S` its response. The middleware's options apply to every route. */
export interface WeirModuleOptions<R = unknown, S = unknown> extends LimitOptions<R, S> {
  /** The nodes, as `connect` takes them. The module closes this client with the application. */
  address?: string | readonly string[] | undefined;
  connect?: ConnectOptions | undefined;
  /** In place of `address`, a client that stays yours to close. */
  client?: Weir | undefined;
  /** With false, only routes that have `WeirGuard` are limited. Default true. */
  globalGuard?: boolean | undefined;
}

export interface WeirModuleAsyncOptions<R = unknown, S = unknown>
  extends Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<WeirModuleOptions<R, S>>, 'inject' | 'useFactory'> {}

interface Setup extends OnApplicationShutdown {
  readonly weir: Weir;
  readonly limits: LimitOptions<unknown>;
  readonly globalGuard: boolean;
}

async function setUp(options: WeirModuleOptions): Promise<Setup> {
  checkNestOptions(options, ['address', 'connect', 'client', 'globalGuard']);
  const { address, connect: connectOptions, client, globalGuard = true, ...limits } = options;
  if (typeof globalGuard !== 'boolean') throw invalid(`globalGuard must be true or false, not ${quote(globalGuard)}`);
  if ((address === undefined) === (client === undefined)) throw invalid('give either address or client');
  if (client !== undefined && connectOptions !== undefined) throw invalid('connect goes with address, not with client');
  const weir = client === undefined ? await connect(address!, connectOptions) : client;
  if (typeof weir?.gate !== 'function') throw invalid(`client must be a Weir client, awaited, not ${quote(weir)}`);
  return { weir, limits, globalGuard, onApplicationShutdown: () => (client ? undefined : weir.close()) };
}

/** Import it once, in the root module. */
// biome-ignore lint/complexity/noStaticOnlyClass: a Nest module is a class
export class WeirModule {
  static forRoot<R = unknown, S = unknown>(options: WeirModuleOptions<R, S>): DynamicModule {
    return WeirModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<R = unknown, S = unknown>({
    imports = [],
    inject = [],
    useFactory,
  }: WeirModuleAsyncOptions<R, S>): DynamicModule {
    const providers: FactoryProvider[] = [
      {
        provide: SETUP,
        inject,
        useFactory: async (...injected: unknown[]) => setUp((await useFactory(...injected)) as WeirModuleOptions),
      },
      { provide: WEIR, inject: [SETUP], useFactory: ({ weir }: Setup) => weir },
      {
        provide: ROUTE_GUARD,
        inject: [SETUP, HttpAdapterHost],
        useFactory: ({ weir, limits }: Setup, host: HttpAdapterHost) => new RouteGuard(weir, limits, host),
      },
      {
        provide: APP_GUARD,
        inject: [SETUP, ROUTE_GUARD],
        useFactory: ({ globalGuard }: Setup, guard: CanActivate) => (globalGuard ? guard : { canActivate: () => true }),
      },
    ];
    return { module: WeirModule, global: true, imports, providers, exports: [WEIR, ROUTE_GUARD] };
  }
}
