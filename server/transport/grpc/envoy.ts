import type { Server } from '@grpc/grpc-js';
import {
  RateLimitResponse,
  type RateLimitServiceServer,
  RateLimitServiceService,
} from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { serializerOf } from '../../../wire/serializers.js';
import type { EnvoyService } from '../../envoy/service.js';
import type { MaxConnectionAge } from '../../overload/max-connection-age.js';
import type { AuthInterceptor } from '../auth-interceptor.js';

/** The first is the name under which envoyproxy/ratelimit reports its health. */
export const ENVOY_HEALTH_NAMES: readonly string[] = ['ratelimit', 'envoy.service.ratelimit.v3.RateLimitService'];
export const SHOULD_RATE_LIMIT_PATH: string = RateLimitServiceService.shouldRateLimit.path;

export const serializeResponse: (response: RateLimitResponse) => Buffer = serializerOf(RateLimitResponse);

export function addEnvoyService(
  server: Server,
  envoy: EnvoyService,
  maxAge: MaxConnectionAge,
  auth: AuthInterceptor,
): void {
  const handlers: RateLimitServiceServer = {
    shouldRateLimit: auth.unary((request, call, caller) => {
      maxAge.notice(call, false);
      return envoy.answer(request, caller, call);
    }),
  };
  const shouldRateLimit = { ...RateLimitServiceService.shouldRateLimit, responseSerialize: serializeResponse };
  server.addService({ shouldRateLimit }, handlers);
}
