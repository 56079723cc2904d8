// A caller of Envoy's rate limit API. Requests and answers are proto JSON, whichever way they travel.
import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import {
  type RateLimitRequest,
  type RateLimitResponse,
  RateLimitServiceClient,
} from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { requestFromJson, responseToJson } from '../../server/transport/http/envoy-json.js';

export interface JsonDescriptor {
  entries: { key: string; value: string }[];
  limit?: { requestsPerUnit: number; unit: string };
  hitsAddend?: number;
  isNegativeHits?: boolean;
}

export interface JsonRequest {
  domain: string;
  descriptors: JsonDescriptor[];
  hitsAddend?: number;
}

export interface JsonAnswer {
  /** Over HTTP only. */
  status?: number;
  failed?: true;
  overallCode?: string;
  statuses?: {
    code: string;
    currentLimit?: { requestsPerUnit?: number; unit?: string; name?: string };
    limitRemaining?: number;
    durationUntilReset?: string;
  }[];
  responseHeadersToAdd?: { key: string; value: string }[];
  dynamicMetadata?: Record<string, unknown>;
}

export interface EnvoyCaller {
  /** Rejects with the gRPC status. */
  grpc(request: JsonRequest): Promise<JsonAnswer>;
  json(request: JsonRequest): Promise<JsonAnswer>;
  close(): void;
}

export function envoyCaller(address: string, http: string): EnvoyCaller {
  const raw = new RateLimitServiceClient(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const call = promisify<RateLimitRequest, RateLimitResponse>(raw.shouldRateLimit.bind(raw));
  return {
    grpc: async (request) => JSON.parse(responseToJson(await call(requestFromJson(JSON.stringify(request))))),
    json: async (request) => {
      const response = await fetch(`http://${http}/json`, { method: 'POST', body: JSON.stringify(request) });
      const [{ status }, text] = [response, await response.text()];
      return { status, ...(status === 200 || status === 429 ? JSON.parse(text) : { failed: true }) };
    },
    close: () => raw.close(),
  };
}
