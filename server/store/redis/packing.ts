// The packed argument and reply of the script in lua/.
import { postdateMs } from '../../../core/limits/counter.js';
import type { Limit } from '../../../core/limits/limit.js';
import { argumentOf, counterId, DRAW, type Step, type Verdict, verdict } from '../../../core/limits/step.js';
import type { StoreClock } from '../memory.js';
import type { Probe, Stamp } from '../partition.js';

const HEADER_SIZE = 46;
const LIMIT_SIZE = 52;
const SERIES_SIZE = 23;
// Added to an operation. The first marks a step that shares its key or its request with another.
const SHARED = 8;
const JOINED = 16;
const NAMED_NEXT = 32;
const NAMED_LATER = 64;

interface Numbering {
  /** The script's KEYS. */
  readonly names: string[];
  readonly plainKeys: number;
  readonly limits: Map<Limit, number>;
  /** For each step, its place in `names`, from 1. */
  readonly keyOf: number[];
}

/** Keys that are read in pages come last, so that one MGET can read all the others. */
function numberKeys(steps: readonly Step[], prefix: string): Numbering {
  const limits = new Map<Limit, number>();
  // By rule and then key, since a joined name would have to be copied before it could be hashed.
  const rules = new Map<string, Map<string, number>>();
  const names: string[] = [];
  const keyOf = new Array<number>(steps.length);
  const number = (paged: boolean): void => {
    let last: Limit | undefined;
    let keys!: Map<string, number>;
    let lead = '';
    for (let i = 0; i < steps.length; i++) {
      const { limit, key } = steps[i]!;
      if (limit.traits.paged !== paged) continue;
      if (limit !== last) {
        last = limit;
        if (!limits.has(limit)) limits.set(limit, limits.size + 1);
        keys = rules.get(limit.rule) ?? new Map();
        rules.set(limit.rule, keys);
        lead = prefix + counterId(limit.rule, '');
      }
      let place = keys.get(key);
      if (place === undefined) {
        place = names.push(lead + key);
        keys.set(key, place);
      }
      keyOf[i] = place;
    }
  };
  number(false);
  const plainKeys = names.length;
  number(true);
  return { names, plainKeys, limits, keyOf };
}

/** For each step, how it shares its key or its request with others. */
function sharingOf(steps: readonly Step[], { names, keyOf }: Numbering): number[] {
  const flags = new Array<number>(steps.length).fill(0);
  const lastUse = new Array<number>(names.length + 1).fill(-1);
  for (let i = 0; i < steps.length; i++) {
    const before = lastUse[keyOf[i]!]!;
    lastUse[keyOf[i]!] = i;
    if (before >= 0) {
      flags[before]! |= SHARED | (before === i - 1 ? NAMED_NEXT : NAMED_LATER);
      flags[i] = SHARED;
    }
    if (i > 0 && steps[i - 1]!.joined) {
      flags[i - 1]! |= SHARED | JOINED;
      flags[i] = SHARED;
    }
  }
  return flags;
}

/** The names of the batch's counters, and everything else that the script needs in one buffer. */
export function packBatch(
  steps: readonly Step[],
  prefix: string,
  clock?: StoreClock,
  stamp?: Stamp,
): [keys: string[], input: Buffer] {
  const numbering = numberKeys(steps, prefix);
  const { names, plainKeys, limits, keyOf } = numbering;
  const flags = sharingOf(steps, numbering);
  const input = Buffer.allocUnsafe(HEADER_SIZE + limits.size * LIMIT_SIZE + steps.length * SERIES_SIZE);
  const view = new DataView(input.buffer, input.byteOffset, input.length);
  view.setFloat64(0, clock?.now() ?? 0, true);
  view.setFloat64(8, clock?.graceMs ?? 0, true);
  view.setFloat64(16, stamp?.sequence ?? 0, true);
  view.setFloat64(24, stamp?.confirmed ?? 0, true);
  view.setFloat64(32, stamp?.notAfter ?? 0, true);
  view.setUint16(40, limits.size, true);
  view.setUint16(42, plainKeys, true);
  view.setUint16(44, steps.length, true);
  let at = HEADER_SIZE;
  for (const limit of limits.keys()) {
    const { traits } = limit;
    view.setUint8(at, traits.number);
    view.setUint8(at + 1, limit.shadow ? 1 : 0);
    view.setFloat64(at + 2, limit.limit, true);
    view.setFloat64(at + 10, limit.perMs, true);
    view.setFloat64(at + 18, limit.capacity, true);
    view.setFloat64(at + 26, limit.warmUpMs, true);
    view.setFloat64(at + 34, limit.perMs / traits.slots, true);
    view.setUint8(at + 42, traits.paces ? 1 : 0);
    view.setUint8(at + 43, traits.aligned ? 1 : 0);
    view.setFloat64(at + 44, postdateMs(limit), true);
    at += LIMIT_SIZE;
  }
  for (let i = 0; i < steps.length; i++) {
    const s = steps[i]!;
    const inSeries = i > 0 && flags[i] === 0 && flags[i - 1] === 0 && alike(steps[i - 1]!, s);
    if (!inSeries) {
      view.setUint8(at, s.operation + flags[i]!);
      view.setUint16(at + 1, limits.get(s.limit)!, true);
      view.setFloat64(at + 3, s.cost, true);
      view.setFloat64(at + 11, argumentOf(s), true);
      view.setUint16(at + 19, keyOf[i]!, true);
      at += SERIES_SIZE;
    }
    // The series ends with this key, so far.
    view.setUint16(at - 2, keyOf[i]!, true);
  }
  return [names, input.subarray(0, at)];
}

function alike(a: Step, b: Step): boolean {
  return a.limit === b.limit && a.operation === b.operation && a.cost === b.cost && argumentOf(a) === argumentOf(b);
}

/** Two numbers for each step; the clock; then three for each step that is refused, delayed or a DRAW. See lua/step.lua. */
export function unpackReply(reply: Buffer, batch: readonly Step[]): Verdict[] {
  const steps = batch.length;
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const number = (place: number): number => view.getFloat64(8 * place, true);
  const clock = number(2 * steps);
  const verdicts = new Array<Verdict>(steps);
  for (let i = 0; i < steps; i++) {
    verdicts[i] = verdict(true, Math.max(0, Math.floor(number(2 * i))), 0, number(2 * i + 1), clock, false);
  }
  for (let place = 2 * steps + 1; place < reply.length / 8; place += 3) {
    const v = verdicts[number(place)]!;
    v.fits = number(place + 1) === 1;
    if (batch[number(place)]!.operation === DRAW) v.drawn = number(place + 2);
    else v.waitMs = number(place + 2);
  }
  return verdicts;
}

export function unpackProbe(reply: Buffer): Probe {
  return {
    clock: reply.readDoubleLE(0),
    firstRun: reply.readDoubleLE(8),
    lastRun: reply.readDoubleLE(16),
    empty: reply[24] === 1,
  };
}
