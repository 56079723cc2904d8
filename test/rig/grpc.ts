// A caller without the SDK: the generated client and nothing else.
import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import {
  AcquireRequest,
  type AcquireResponse,
  LimiterServiceClient,
  ReportRequest,
  type ReportResponse,
} from '../../proto/gen/weir/v1/limiter.js';

export interface PlainClient {
  readonly raw: LimiterServiceClient;
  /** Requests are written as they are for grpcurl. */
  acquire(request: object): Promise<AcquireResponse>;
  report(request: object): Promise<ReportResponse>;
  close(): void;
}

export function plainClient(address: string): PlainClient {
  const raw = new LimiterServiceClient(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const acquire = promisify<AcquireRequest, AcquireResponse>(raw.acquire.bind(raw));
  const report = promisify<ReportRequest, ReportResponse>(raw.report.bind(raw));
  return {
    raw,
    acquire: (request) => acquire(AcquireRequest.fromPartial(request)),
    report: (request) => report(ReportRequest.fromPartial(request)),
    close: () => raw.close(),
  };
}
