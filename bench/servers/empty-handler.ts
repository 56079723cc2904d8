// What the transport alone costs: a constant answer to any unary call, through grpc-js or through bare HTTP/2.
import { createServer } from 'node:http2';
import { type handleUnaryCall, Server, ServerCredentials } from '@grpc/grpc-js';
import { RateLimitResponse, RateLimitServiceService } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { AcquireResponse, LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { framed } from '../../wire/grpc-frame.js';

const ALLOWED: AcquireResponse = AcquireResponse.fromPartial({ allowed: true });
const OK: RateLimitResponse = RateLimitResponse.fromPartial({ overallCode: 1 });
const [transport, address] = process.argv.slice(2) as [string, string];
const listening = (): void => console.log('listening');

function always<T>(answer: T): handleUnaryCall<unknown, T> {
  return (_, callback) => callback(null, answer);
}

if (transport === 'grpc-js') {
  const server = new Server({ 'grpc.enable_channelz': 0 });
  server.addService({ acquire: LimiterServiceService.acquire }, { acquire: always(ALLOWED) });
  server.addService(RateLimitServiceService, { shouldRateLimit: always(OK) });
  server.bindAsync(address, ServerCredentials.createInsecure(), listening);
} else {
  const body = framed(RateLimitResponse.encode(OK).finish());
  const { hostname, port } = new URL(`http://${address}`);
  const server = createServer().on('stream', (stream) =>
    stream
      .resume()
      .on('error', () => {})
      .on('end', () => {
        if (stream.closed) return;
        stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
        stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).end(body);
      }),
  );
  server.listen(Number(port), hostname, listening);
}
