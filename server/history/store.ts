import { setTimeout as sleep } from 'node:timers/promises';
import { decode, encode, HEADER_BYTES, newerFormatOf } from './records.js';

const MOST_TRIES = 12;
const BACK_OFF_MS = 8;

/** Where history is kept. Its calls reject if it cannot be reached. */
export interface HistoryStore {
  /** False while it is known to be in trouble. Reads may still work. */
  readonly up: boolean;
  read(names: readonly string[]): Promise<(Buffer | undefined)[]>;
  /**
   * Stores a value for `lifeMs`. With `ifHeader`, only if the present value begins so, and an absent one is empty.
   * A write that rejects may have been made, or may still be.
   */
  write(name: string, value: Buffer, lifeMs: number, ifHeader?: Buffer): Promise<boolean>;
}

export class NewerFormat extends Error {}

export function headerOf(value: Buffer | undefined): Buffer {
  return value?.subarray(0, HEADER_BYTES) ?? Buffer.alloc(0);
}

/** Changes a record that other nodes change too, by compare-and-swap. `change` gives undefined to leave it. */
export async function update<T>(
  store: HistoryStore,
  name: string,
  lifeMs: number,
  change: (record: T | undefined) => T | undefined,
): Promise<void> {
  for (let tries = 1; tries <= MOST_TRIES; tries++) {
    const [value] = await store.read([name]);
    const newer = newerFormatOf(value);
    if (newer) throw new NewerFormat(`${name} is stored in ${newer}`);
    const record = change(decode<T>(value));
    if (record === undefined || (await store.write(name, encode(record), lifeMs, headerOf(value)))) return;
    await sleep(Math.random() * tries * BACK_OFF_MS);
  }
  throw new Error(`other nodes keep changing ${name}`);
}
