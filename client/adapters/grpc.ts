export { type ProtectCallsOptions, protectCalls } from './grpc-client.js';
export { type GrpcCall, type GrpcLimitOptions, limit } from './grpc-server.js';
