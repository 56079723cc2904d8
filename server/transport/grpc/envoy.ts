import {
  type RateLimitRequest,
  RateLimitResponse,
  RateLimitServiceService,
} from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { serializerOf } from '../../../wire/serializers.js';
import type { EnvoyService } from '../../envoy/service.js';
import type { AuthInterceptor } from '../auth-interceptor.js';
import type { DirectMethod } from './direct.js';

/** The first is the name under which envoyproxy/ratelimit reports its health. */
export const ENVOY_HEALTH_NAMES: readonly string[] = ['ratelimit', 'envoy.service.ratelimit.v3.RateLimitService'];
export const SHOULD_RATE_LIMIT_PATH: string = RateLimitServiceService.shouldRateLimit.path;

export const serializeResponse: (response: RateLimitResponse) => Buffer = serializerOf(RateLimitResponse);

export function shouldRateLimit(
  envoy: Pick<EnvoyService, 'answer'>,
  auth: AuthInterceptor,
): DirectMethod<RateLimitRequest, RateLimitResponse> {
  return {
    definition: { ...RateLimitServiceService.shouldRateLimit, responseSerialize: serializeResponse },
    auth,
    handle: (request, call, caller) => envoy.answer(request, caller, call),
  };
}
