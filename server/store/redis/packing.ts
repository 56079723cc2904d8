// The packed argument and reply of the script in lua/.
import { postdateMs } from '../../../core/limits/counter.js';
import type { Limit } from '../../../core/limits/limit.js';
import { marksPassed } from '../../../core/limits/marks.js';
import { argumentOf, counterId, DRAW, type Step, usedOf, type Verdict, verdict } from '../../../core/limits/step.js';
import type { StoreClock } from '../memory.js';
import type { Probe, Stamp } from '../partition.js';

const HEADER_SIZE = 46;
const LIMIT_SIZE = 53;
const CALENDAR_SIZE = 40;
const SERIES_SIZE = 23;
// Added to an operation. The first marks a step that shares its key or its request with another.
const SHARED = 8;
const JOINED = 16;
const NAMED_NEXT = 32;
const NAMED_LATER = 64;
// Kinds of note in a reply.
const WARMING = 2;
const PEAK_BEFORE = 3;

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

/** The names of the batch's counters, and everything else that the script needs in one buffer. `storeTime` is a guess. */
export function packBatch(
  steps: readonly Step[],
  prefix: string,
  clock?: StoreClock,
  stamp?: Stamp,
  storeTime: number = Date.now(),
): [keys: string[], input: Buffer] {
  const numbering = numberKeys(steps, prefix);
  const { names, plainKeys, limits, keyOf } = numbering;
  const flags = sharingOf(steps, numbering);
  const input = Buffer.allocUnsafe(
    HEADER_SIZE + limits.size * (LIMIT_SIZE + CALENDAR_SIZE) + steps.length * SERIES_SIZE,
  );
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
    view.setUint8(at + 52, (limit.varies ? 1 : 0) + (limit.marks.length > 0 ? 2 : 0));
    at += LIMIT_SIZE;
    if (limit.calendar === undefined) continue;
    const boundaries = limit.calendar.around(clock?.now() ?? storeTime);
    for (let i = 0; i < boundaries.length; i++) view.setFloat64(at + 8 * i, boundaries[i]!, true);
    view.setFloat64(at + 32, limit.calendar.schedule, true);
    at += CALENDAR_SIZE;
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

/** Two numbers for each step; the clock; then notes of three. See lua/step.lua. */
export function unpackReply(reply: Buffer, batch: readonly Step[]): Verdict[] {
  const steps = batch.length;
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const number = (place: number): number => view.getFloat64(8 * place, true);
  const clock = number(2 * steps);
  const verdicts = new Array<Verdict>(steps);
  for (let i = 0; i < steps; i++) {
    const left = Math.floor(number(2 * i));
    const v = verdict(true, Math.max(0, left), 0, number(2 * i + 1), clock, false);
    v.excess = v.remaining - left;
    verdicts[i] = v;
  }
  for (let place = 2 * steps + 1; place < reply.length / 8; place += 3) {
    const [index, kind, value] = [number(place), number(place + 1), number(place + 2)];
    const v = verdicts[index]!;
    const { limit, operation } = batch[index]!;
    if (kind === WARMING) v.excess += Math.floor(value) - limit.capacity;
    else if (kind === PEAK_BEFORE) v.crossed = marksPassed(limit, value, usedOf(limit, v));
    else if (operation === DRAW) v.drawn = value;
    else [v.fits, v.waitMs] = [kind === 1, value];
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
