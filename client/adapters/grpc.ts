export { type ProtectCallsOptions, protectCalls } from './grpc-client.js';
export { decisionOf, type GrpcCall, type GrpcLimitOptions, type GrpcStatus, limit } from './grpc-server.js';
