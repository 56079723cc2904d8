// The proto JSON form of `ShouldRateLimit`.

import type { DescMessage } from '@bufbuild/protobuf';
import { RateLimitRequest, type RateLimitResponse } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { descriptors, readJson, writeJson } from '../descriptors.js';
import { serializeResponse } from '../grpc/envoy.js';

function schemaOf(message: string): DescMessage {
  return descriptors().getMessage(`envoy.service.ratelimit.v3.${message}`)!;
}

export function requestFromJson(text: string): RateLimitRequest {
  return readJson(schemaOf('RateLimitRequest'), text, RateLimitRequest.decode);
}

export function responseToJson(response: RateLimitResponse): string {
  return writeJson(schemaOf('RateLimitResponse'), serializeResponse(response));
}
