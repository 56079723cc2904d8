import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, Program } from '../../test/rig/processes.js';
import { sum } from '../rows.js';
import { RUN_MS, WARM_UP_MS } from '../speed/load.js';
import { Latencies } from './latencies.js';

/** The rate that is measured makes too few calls to warm a compiler up. */
const WARMING: Load = { inFlight: 3 };
const TICKS_A_SECOND = 100;

/** A server under test, started afresh for each run. */
export interface Contender {
  /** Every process on the serving side. */
  readonly pids: readonly number[];
  /** Makes the nth call, and resolves to the decisions that it admitted. Rejects on any other answer. */
  call(n: number): Promise<number>;
  /** What its store says it charged. Undefined if it has none. */
  charged(): Promise<number | undefined>;
  stop(): Promise<unknown>;
}

export interface Served {
  perSecond: number;
  perCpuSecond: number;
  p99Us: number;
}

export type Transport = 'grpc-js' | 'node:http2';

export async function startEmptyHandler(transport: Transport): Promise<[program: Program, address: string]> {
  const address = `127.0.0.1:${await freePort()}`;
  const script = new URL('empty-handler.js', import.meta.url).pathname;
  return [await new Program(process.execPath, [script, transport, address], /listening/).start(), address];
}

/** Linux only. */
export function cpuSeconds(pids: readonly number[]): number {
  const ticks = pids.map((pid) => {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
    return Number(fields[11]) + Number(fields[12]);
  });
  return sum(ticks) / TICKS_A_SECOND;
}

export type Load = { inFlight: number } | { perSecond: number };

/** The counts must agree with the store. */
export async function serve(contender: Contender, wanted: Load): Promise<Served> {
  let [calls, admitted] = [0, 0];
  let served!: Served;
  const phases: [number, Load][] = [
    [WARM_UP_MS, 'inFlight' in wanted ? wanted : WARMING],
    [RUN_MS, wanted],
  ];
  for (const [ms, load] of phases) {
    const latencies = new Latencies();
    const [before, cpu, startedAt] = [admitted, cpuSeconds(contender.pids), performance.now()];
    const elapsed = (): number => performance.now() - startedAt;
    const call = async (): Promise<void> => {
      const askedAt = performance.now();
      const count = await contender.call(calls++);
      admitted += count;
      latencies.add(askedAt);
    };
    const caller = async (): Promise<void> => {
      while (elapsed() < ms) await call();
    };
    const running = 'inFlight' in load ? Array.from({ length: load.inFlight }, caller) : [];
    for (; 'perSecond' in load && elapsed() < ms; await sleep(1)) {
      while (running.length < (elapsed() * load.perSecond) / 1000) running.push(call());
    }
    await Promise.all(running);
    served = {
      perSecond: ((admitted - before) * 1000) / elapsed(),
      perCpuSecond: (admitted - before) / (cpuSeconds(contender.pids) - cpu),
      p99Us: await latencies.p99Us(),
    };
  }
  const charged = (await contender.charged()) ?? admitted;
  await contender.stop();
  if (Math.abs(charged / admitted - 1) > 0.001) throw new Error(`${admitted} were admitted, but ${charged} charged`);
  return served;
}
