import { pino } from 'pino';
import { type ConnectOptions, connect, type Decision, type Weir } from '../../client/index.js';
import { type NodeOptions, startNode, type WeirNode } from '../../server/index.js';
import { type PlainClient, plainClient } from './grpc.js';
import { cleanUp } from './processes.js';
import { until } from './servers.js';

/** Long enough that a loaded machine is not taken for an outage. */
export const PATIENCE_MS = 20_000;

/** Opens nodes and clients in this process, and closes them all at the end. */
export class Stage {
  private readonly opened: { close(): unknown }[] = [];

  async node(options: NodeOptions): Promise<WeirNode> {
    const log = pino({ level: 'silent' });
    const defaults = { listen: '127.0.0.1:0', http: '127.0.0.1:0', storeTimeoutMs: PATIENCE_MS, drainMs: 200, log };
    return this.keep(await startNode({ ...defaults, ...options }));
  }

  async client(target: string, options: ConnectOptions = {}): Promise<Weir> {
    return this.keep(await connect(target, { deadlineMs: PATIENCE_MS, connectTimeoutMs: PATIENCE_MS, ...options }));
  }

  /** A client of a node that is not there, or not yet. */
  early(target: string, options: ConnectOptions = {}): Promise<Weir> {
    return this.client(target, { connectTimeoutMs: 0, ...options });
  }

  plain(address: string): PlainClient {
    return this.keep(plainClient(address));
  }

  keep<T extends { close(): unknown }>(thing: T): T {
    this.opened.push(thing);
    return thing;
  }

  async close(): Promise<void> {
    for (const thing of this.opened.splice(0).reverse()) await thing.close();
    cleanUp();
  }
}

/** Makes `calls` calls at once, and counts those allowed. */
export async function admitted(calls: number, call: (i: number) => Promise<{ allowed?: boolean }>): Promise<number> {
  return (await Promise.all(Array.from({ length: calls }, (_, i) => call(i)))).filter((d) => d.allowed).length;
}

/** Keeps a key busy until the client admits a call from a lease, and resolves to that decision. */
export async function leased(weir: Weir, rule: string, key: string): Promise<Decision> {
  let decision: Decision | undefined;
  await until(`${rule}:${key} is leased`, () => {
    for (let i = 0; i < 10 && !decision?.allowed; i++) decision = weir.tryLocal(rule, key);
    return decision?.allowed === true;
  });
  return decision!;
}
