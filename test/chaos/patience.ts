// The short form runs on shared machines, whose stalls must not pass for outages. It leaves latency to the full form.
import type { ConnectOptions } from '../../client/index.js';

export function nodePatience(short: boolean): string[] {
  return short ? ['--store-timeout', '1s'] : [];
}

export function clientPatience(short: boolean): ConnectOptions {
  return short ? { deadlineMs: 2500 } : {};
}
