// The packed arguments and reply that lua/batch.lua reads and writes.
import { ALGORITHMS, type Limit } from '../../core/limit.js';
import { counterId, type Step, type Verdict, verdict } from '../../core/step.js';
import type { StoreClock } from './memory.js';

const HEADER_SIZE = 22;
const LIMIT_SIZE = 34;
const STEP_SIZE = 21;
const VERDICT_SIZE = 25;
const JOINED = 4;
const LAST_USE = 8;

interface Numbering {
  /** The script's KEYS. */
  readonly names: string[];
  readonly plainKeys: number;
  readonly limits: Map<Limit, number>;
  /** For each step, its place in `names`, from 1; for each such place, the last step that names it. */
  readonly keyOf: number[];
  readonly lastUse: number[];
}

function numberKeys(steps: readonly Step[], prefix: string): Numbering {
  const limits = new Map<Limit, number>();
  // By rule and then key, since a joined name would have to be copied before it could be hashed.
  const rules = new Map<string, Map<string, number>>();
  const names: string[] = [];
  const keyOf = new Array<number>(steps.length);
  const lastUse = [0];
  const number = (logs: boolean): void => {
    let last: Limit | undefined;
    let keys!: Map<string, number>;
    for (let i = 0; i < steps.length; i++) {
      const { limit, key } = steps[i]!;
      if ((limit.algorithm === 'sliding-log') !== logs) continue;
      if (limit !== last) {
        last = limit;
        if (!limits.has(limit)) limits.set(limit, limits.size + 1);
        keys = rules.get(limit.rule) ?? new Map();
        rules.set(limit.rule, keys);
      }
      let place = keys.get(key);
      if (place === undefined) {
        place = names.push(prefix + counterId(limit.rule, key));
        keys.set(key, place);
      }
      keyOf[i] = place;
      lastUse[place] = Math.max(i, lastUse[place] ?? 0);
    }
  };
  // Sliding logs come last, since the script reads them in pages.
  number(false);
  const plainKeys = names.length;
  number(true);
  return { names, plainKeys, limits, keyOf, lastUse };
}

/** The script's keys, and everything else that it needs in one buffer. */
export function packBatch(steps: readonly Step[], prefix: string, clock?: StoreClock): [keys: string[], input: Buffer] {
  const { names, plainKeys, limits, keyOf, lastUse } = numberKeys(steps, prefix);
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
    view.setUint8(
      at,
      s.operation + (s.joined && i < steps.length - 1 ? JOINED : 0) + (lastUse[keyOf[i]!] === i ? LAST_USE : 0),
    );
    view.setUint16(at + 1, limits.get(s.limit)!, true);
    view.setUint16(at + 3, keyOf[i]!, true);
    view.setFloat64(at + 5, s.cost, true);
    view.setFloat64(at + 13, s.bound, true);
  }
  return [names, input];
}

export function unpackReply(reply: Buffer): Verdict[] {
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const end = reply.length - 8;
  const clock = view.getFloat64(end, true);
  const verdicts: Verdict[] = [];
  for (let at = 0; at < end; at += VERDICT_SIZE) {
    const remaining = Math.max(0, Math.floor(view.getFloat64(at + 1, true)));
    const waitMs = view.getFloat64(at + 9, true);
    verdicts.push(verdict(reply[at] === 1, remaining, waitMs, view.getFloat64(at + 17, true), clock, false));
  }
  return verdicts;
}
