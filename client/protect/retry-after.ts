// Reads how long a dependency has asked to be left alone, from what the usual HTTP and gRPC clients return or throw.
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { ProtectOptions } from './options.js';

const GRPC_RESOURCE_EXHAUSTED = 8;
const GRPC_UNAVAILABLE = 14;
const AMOUNT = /^\d+(\.\d+)?$/;
const HTTP_DATE = /^[A-Za-z]{3,9},? .*\d\d:\d\d:\d\d/;

export interface Pushback {
  readonly ms: number;
  /** The dependency is failing, as with a 503, and not just keeping its callers to a rate. */
  readonly unhealthy: boolean;
}

type Fields = Record<string, unknown>;

/** fetch and axios say `status`, and node:http, undici and got `statusCode`. Errors may wrap the response. */
function responseIn(value: unknown): { status: unknown; headers: unknown } {
  const outer: Fields = Object(value);
  const inner: Fields = Object(outer.response ?? outer.$response);
  return {
    status: inner.status ?? inner.statusCode ?? outer.status ?? outer.statusCode,
    headers: inner.headers ?? outer.headers ?? outer.responseHeaders,
  };
}

/** From `Headers`, gRPC metadata or a plain object. Empty if there is none. */
function headerOf(headers: unknown, name: string): string {
  const all: Fields = Object(headers);
  const value =
    typeof all.get === 'function'
      ? all.get(name)
      : Object.entries(all).find(([key]) => key.toLowerCase() === name)?.[1];
  return `${(Array.isArray(value) ? value[0] : value) ?? ''}`.trim();
}

function amountOf(text: string): number {
  return AMOUNT.test(text) ? Number(text) : Number.NaN;
}

/** `Date.parse` alone finds a date in nearly any text, and takes one with no zone for local time. */
function timeOf(text: string): number {
  return HTTP_DATE.test(text) ? Date.parse(/\d\d:\d\d \d{4}$/.test(text) ? `${text} GMT` : text) : Number.NaN;
}

/** NaN if the headers do not say. A date is by the sender's clock, so it is compared with the sender's `Date`. */
function waitIn(headers: unknown, wallNow: number): number {
  const exact = amountOf(headerOf(headers, 'retry-after-ms'));
  if (exact >= 0) return exact;
  const text = headerOf(headers, 'retry-after');
  if (AMOUNT.test(text)) return Number(text) * 1000;
  return Math.max(0, timeOf(text) - (timeOf(headerOf(headers, 'date')) || wallNow));
}

/** Undefined if the attempt's result or error asks for no wait. Throws if the caller's own function is at fault. */
export function pushbackIn<T>(
  outcome: { result?: T; error?: unknown },
  read: ProtectOptions<T>['retryAfter'],
  wallNow: number,
): Pushback | undefined {
  const value = outcome.error ?? outcome.result;
  const { status, headers } = responseIn(value);
  const { code, metadata }: Fields = Object(value);
  let ms = Number.NaN;
  if (typeof read === 'function') {
    ms = read(outcome) ?? Number.NaN;
    if (typeof ms !== 'number') throw invalid(`retryAfter must give milliseconds or nothing, not ${quote(ms)}`);
  } else if (status === 429 || status === 503) {
    ms = waitIn(headers, wallNow);
  } else if (code === GRPC_RESOURCE_EXHAUSTED || code === GRPC_UNAVAILABLE) {
    ms = amountOf(headerOf(metadata, 'grpc-retry-pushback-ms'));
  }
  const unhealthy = (typeof status === 'number' && status >= 500) || code === GRPC_UNAVAILABLE;
  return ms >= 0 ? { ms: Math.ceil(ms), unhealthy } : undefined;
}
