import { executionAsyncResource } from 'node:async_hooks';

/**
 * If a full collection finds no `process.nextTick` record alive, V8 forgets their shape, and each later tick takes
 * five times as long. Loading gRPC can cause such a collection, and streams tick several times a request, so one
 * record is kept for good. This changes the whole process, so only the `weir` command may import it.
 */
export const kept: object[] = [];

process.nextTick(() => kept.push(executionAsyncResource()));
