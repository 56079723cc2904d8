// What grpc-js alone costs: Acquire with a constant answer.
import { type handleUnaryCall, Server, ServerCredentials } from '@grpc/grpc-js';
import { AcquireResponse, LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';

const ANSWER: AcquireResponse = AcquireResponse.fromPartial({ allowed: true });
const acquire: handleUnaryCall<unknown, AcquireResponse> = (_, callback) => callback(null, ANSWER);

const server = new Server({ 'grpc.enable_channelz': 0 });
server.addService({ acquire: LimiterServiceService.acquire }, { acquire });
server.bindAsync(process.argv[2]!, ServerCredentials.createInsecure(), () => console.log('listening'));
