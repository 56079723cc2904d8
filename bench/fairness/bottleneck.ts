import { createRequire } from 'node:module';
import { Redis } from 'ioredis';
import type { Span } from '../../test/rig/fairness/traffic.js';
import { keepCalling } from './closed-loop.js';

interface Limiter {
  ready(): Promise<unknown>;
  schedule<T>(job: () => Promise<T>): Promise<T>;
}

const Bottleneck: new (options: object) => Limiter = createRequire(import.meta.url)('bottleneck');
let limiters: Limiter[] = [];

/** The reservoir never runs out, and there is no `minTime`, so only Bottleneck's own speed holds it back. */
export async function open(port: number, id: string, count: number): Promise<void> {
  const options = { id, datastore: 'ioredis', Redis, clientOptions: { host: '127.0.0.1', port }, reservoir: 1e9 };
  limiters = Array.from({ length: count }, () => new Bottleneck(options));
  await Promise.all(limiters.map((limiter) => limiter.ready()));
}

export function queueUp(callers: number, span: Span): Promise<number> {
  const job = async (): Promise<boolean> => true;
  const calls = limiters.flatMap((limiter) => Array.from({ length: callers }, () => () => limiter.schedule(job)));
  return keepCalling(calls, span);
}
