// Runs in a process of its own: one caller that offers a node all it can take, or far more.
import { setTimeout as sleep } from 'node:timers/promises';
import { credentials, Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { connect } from '../../client/index.js';
import {
  RateLimitRequest,
  RateLimitResponse_Code,
  RateLimitServiceClient,
} from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { AcquireRequest } from '../../proto/gen/weir/v1/limiter.js';
import { plainClient } from '../rig/grpc.js';

export type Way = 'sdk' | 'unary' | 'envoy';
type Answer = 'admitted' | 'refused' | 'shed' | 'late' | 'error';
export type Tally = Record<Answer | 'calls' | 'ms' | 'slowestMs' | 'shedMs' | 'rss', number> & { lastError: string };

const KEYS = 1000;
const CHECKS = 32;
let next = 0;
let lastError = '';
let call: () => Promise<Answer>;

const key = (): string => `${next++ % KEYS}`;

/** `deadlineMs` is for the unary ways. */
export async function open(way: Way, address: string, deadlineMs: number): Promise<void> {
  if (way === 'sdk') {
    const weir = await connect(address, { connectTimeoutMs: 20_000 });
    call = (): Promise<Answer> =>
      weir.acquire('flood', key()).then(
        ({ allowed, degraded }) => (degraded ? (allowed ? 'error' : 'shed') : allowed ? 'admitted' : 'refused'),
        () => 'error',
      );
    return;
  }
  // grpc-js takes several stacks for each failed call. This caller would fall behind, and its own queue pass for the node's.
  Error.stackTraceLimit = 0;
  const codes: Partial<Record<status, Answer>> = {
    [status.RESOURCE_EXHAUSTED]: 'shed',
    [status.DEADLINE_EXCEEDED]: 'late',
  };
  const answerOf = (error: ServiceError | null, allowed: boolean | undefined): Answer => {
    if (error === null) return allowed ? 'admitted' : 'refused';
    if (codes[error.code] === undefined) lastError = error.message;
    return codes[error.code] ?? 'error';
  };
  if (way === 'envoy') {
    const raw = new RateLimitServiceClient(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
    call = (): Promise<Answer> =>
      new Promise((resolve) => {
        const descriptors = Array.from({ length: CHECKS }, () => ({ entries: [{ key: 'user', value: key() }] }));
        const request = RateLimitRequest.fromPartial({ domain: 'flood', descriptors });
        raw.shouldRateLimit(request, new Metadata(), { deadline: Date.now() + deadlineMs }, (error, answer) =>
          resolve(answerOf(error, answer?.overallCode === RateLimitResponse_Code.OK)),
        );
      });
    return;
  }
  const { raw } = plainClient(address);
  call = (): Promise<Answer> =>
    new Promise((resolve) => {
      const checks = Array.from({ length: CHECKS }, () => ({ rule: 'flood', key: key() }));
      raw.acquire(
        AcquireRequest.fromPartial({ checks }),
        new Metadata(),
        { deadline: Date.now() + deadlineMs },
        (error, d) => resolve(answerOf(error, d?.allowed)),
      );
    });
}

async function tallied(
  drive: (one: () => Promise<void>, running: () => boolean) => Promise<unknown>,
  ms: number,
): Promise<Tally> {
  const tally = { admitted: 0, refused: 0, shed: 0, late: 0, error: 0, calls: 0, ms, slowestMs: 0, shedMs: 0, rss: 0 };
  const endAt = performance.now() + ms;
  const one = async (): Promise<void> => {
    const askedAt = performance.now();
    const answer = await call();
    const tookMs = performance.now() - askedAt;
    tally[answer]++;
    tally.calls++;
    tally.slowestMs = Math.max(tally.slowestMs, tookMs);
    if (answer === 'shed') tally.shedMs += tookMs;
  };
  await drive(one, () => performance.now() < endAt);
  return { ...tally, rss: process.memoryUsage.rss(), lastError };
}

/** Keeps `width` calls under way. */
export function saturate(width: number, ms: number): Promise<Tally> {
  const loop = async (one: () => Promise<void>, running: () => boolean): Promise<void> => {
    while (running()) await one();
  };
  return tallied((one, running) => Promise.all(Array.from({ length: width }, () => loop(one, running))), ms);
}

/** Calls `rate` times a second, whether or not answers come. */
export function offer(rate: number, ms: number): Promise<Tally> {
  return tallied(async (one, running) => {
    const startedAt = performance.now();
    let [sent, answered] = [0, 0];
    const count = (): number => answered++;
    for (; running(); await sleep(1)) {
      // In pieces, as a server gets its requests, so that answers are read in between.
      const due = Math.min(sent + rate / 50, ((performance.now() - startedAt) * rate) / 1000);
      for (; sent < due; sent++) one().then(count);
    }
    while (answered < sent) await sleep(5);
  }, ms);
}
