// Runs in a process of its own: a node or a client whose memory is weighed, or the client that floods a node.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { type ConnectOptions, connect, type Weir } from '../../client/index.js';
import type { RulesDocument } from '../../core/rules/rules.js';

const AT_ONCE = 1000;
let weir: Weir;

export interface Flooded {
  /** Admissions of the key that was kept at its limit. */
  admitted: number;
  errors: number;
  degraded: number;
  slowestMs: number;
}

export async function serve(rules: RulesDocument, maxKeys: number | undefined): Promise<string> {
  const [{ startNode }, { pino }] = await Promise.all([import('../../server/index.js'), import('pino')]);
  return (await startNode({ rules, maxKeys, listen: '127.0.0.1:0', log: pino({ level: 'silent' }) })).address;
}

export async function open(target: string, options: ConnectOptions): Promise<void> {
  weir = await connect(target, options);
}

/** Bytes that the heap still holds after a collection, and the most that the process ever had resident. */
export function weigh(): { held: number; resident: number } {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  return { held: process.memoryUsage().heapUsed, resident: process.resourceUsage().maxRSS * 1024 };
}

/** Asks for `count` new keys of `length` characters, a few of them past their limit, and all along for one more. */
export async function flood(rules: readonly string[], count: number, length: number): Promise<Flooded> {
  const found: Flooded = { admitted: 0, errors: 0, degraded: 0, slowestMs: 0 };
  // A character past Latin-1 doubles what a string weighs.
  const padding = length > 100 ? 'ж' : 'k';
  const ask = (rule: string, key: string): Promise<boolean> =>
    weir.acquire(rule, key).then(
      ({ allowed, degraded }) => {
        found.degraded += Number(degraded);
        return allowed;
      },
      () => found.errors++ < 0,
    );
  const refused = `refused ${length}`;
  for (let sent = 0; sent < count; ) {
    // A peek is never answered from a remembered refusal.
    for (let i = 0; i < (sent === 0 ? 10 : 1); i++) found.admitted += Number(await ask(rules[0]!, refused));
    if ((await weir.peek(rules[0]!, refused)).allowed) found.admitted++;
    const startedAt = performance.now();
    const calls: Promise<boolean>[] = [];
    for (const end = sent + AT_ONCE; sent < end; sent++) {
      const key = Buffer.from(`${sent}`.padStart(length, padding)).toString();
      for (let i = 0; i < (sent % 50 === 0 ? 6 : 1); i++) calls.push(ask(rules[sent % rules.length]!, key));
    }
    await Promise.all(calls);
    found.slowestMs = Math.max(found.slowestMs, performance.now() - startedAt);
    await new Promise(setImmediate);
  }
  return found;
}
