// The Lua script, and the packed arguments and reply that lua/batch.lua reads and writes.
import { readFileSync } from 'node:fs';
import { ALGORITHMS, type Limit } from '../../core/limit.js';
import { counterId, type Step, type Verdict, verdict } from '../../core/step.js';
import { assetPath } from '../assets.js';
import type { StoreClock } from './memory.js';

export const SCRIPT: string = ['counter', 'bucket', 'window', 'batch']
  .map((name) => readFileSync(assetPath(`lua/${name}.lua`), 'utf8'))
  .join('\n');

const HEADER_SIZE = 22;
const LIMIT_SIZE = 34;
const STEP_SIZE = 21;
const VERDICT_SIZE = 25;
const JOINED = 4;

/** The script's arguments: the number of keys, the keys, and everything else in one buffer. */
export function packBatch(steps: readonly Step[], prefix: string, clock?: StoreClock): (string | number | Buffer)[] {
  const limits = new Map<Limit, number>();
  const keys = new Map<string, number>();
  const args: (string | number | Buffer)[] = [0];
  const keyIndexes = new Uint16Array(steps.length);
  const number = (logs: boolean): void => {
    for (let i = 0; i < steps.length; i++) {
      const { limit, key } = steps[i]!;
      if ((limit.algorithm === 'sliding-log') !== logs) continue;
      const name = prefix + counterId(limit.rule, key);
      let index = keys.get(name);
      if (index === undefined) {
        index = args.push(name) - 1;
        keys.set(name, index);
      }
      keyIndexes[i] = index;
      if (!limits.has(limit)) limits.set(limit, limits.size + 1);
    }
  };
  // Sliding logs come last, since the script reads them in pages.
  number(false);
  const plainKeys = keys.size;
  number(true);

  const input = Buffer.allocUnsafe(HEADER_SIZE + limits.size * LIMIT_SIZE + steps.length * STEP_SIZE);
  const view = new DataView(input.buffer, input.byteOffset, input.length);
  view.setFloat64(0, clock?.now() ?? 0, true);
  view.setFloat64(8, clock?.graceMs ?? 0, true);
  view.setUint16(16, limits.size, true);
  view.setUint16(18, plainKeys, true);
  view.setUint16(20, steps.length, true);
  let at = HEADER_SIZE;
  for (const limit of limits.keys()) {
    view.setUint8(at, ALGORITHMS.indexOf(limit.algorithm));
    view.setUint8(at + 1, limit.shadow ? 1 : 0);
    view.setFloat64(at + 2, limit.limit, true);
    view.setFloat64(at + 10, limit.perMs, true);
    view.setFloat64(at + 18, limit.capacity, true);
    view.setFloat64(at + 26, limit.warmUpMs, true);
    at += LIMIT_SIZE;
  }
  for (let i = 0; i < steps.length; i++, at += STEP_SIZE) {
    const s = steps[i]!;
    view.setUint8(at, s.operation + (s.joined && i < steps.length - 1 ? JOINED : 0));
    view.setUint16(at + 1, limits.get(s.limit)!, true);
    view.setUint16(at + 3, keyIndexes[i]!, true);
    view.setFloat64(at + 5, s.cost, true);
    view.setFloat64(at + 13, s.bound, true);
  }
  args[0] = keys.size;
  args.push(input);
  return args;
}

export function unpackReply(reply: Buffer): Verdict[] {
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const clock = view.getFloat64(0, true);
  const verdicts: Verdict[] = [];
  for (let at = 8; at < reply.length; at += VERDICT_SIZE) {
    const remaining = Math.max(0, Math.floor(view.getFloat64(at + 1, true)));
    const waitMs = view.getFloat64(at + 9, true);
    verdicts.push(verdict(reply[at] === 1, remaining, waitMs, view.getFloat64(at + 17, true), clock, false));
  }
  return verdicts;
}
