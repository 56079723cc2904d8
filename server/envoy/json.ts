// The proto JSON form of `ShouldRateLimit`.
import { readFileSync } from 'node:fs';
import {
  createFileRegistry,
  type DescMessage,
  type FileRegistry,
  fromBinary,
  fromJsonString,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { invalid } from '../../core/input.js';
import { RateLimitRequest, type RateLimitResponse } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { assetPath } from '../assets.js';
import { serializeResponse } from './grpc.js';

let registry: FileRegistry | undefined;

function schemaOf(message: string): DescMessage {
  registry ??= createFileRegistry(
    fromBinary(FileDescriptorSetSchema, readFileSync(assetPath('dist/proto/descriptors.binpb'))),
  );
  return registry.getMessage(`envoy.service.ratelimit.v3.${message}`)!;
}

export function requestFromJson(text: string): RateLimitRequest {
  const schema = schemaOf('RateLimitRequest');
  try {
    return RateLimitRequest.decode(toBinary(schema, fromJsonString(schema, text)));
  } catch (error) {
    throw invalid((error as Error).message.slice(0, 300));
  }
}

export function responseToJson(response: RateLimitResponse): string {
  const schema = schemaOf('RateLimitResponse');
  return toJsonString(schema, fromBinary(schema, serializeResponse(response)));
}
