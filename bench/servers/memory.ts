// Servers that count in their own memory.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { AcquireRequest, AcquireResponse, SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { freePort, Program } from '../../test/rig/processes.js';
import { rulesFile, spawnNode, until } from '../../test/rig/servers.js';
import { sum } from '../rows.js';
import { keysOf } from '../speed/load.js';
import { dial, type Exchange, streamed, unary } from './exchange.js';
import { type Contender, startEmptyHandler } from './load.js';

const LIMIT = 1_000_000_000;
const BATCH = 250;
const KEYS: string[] = keysOf(10_000);
const BATCHES: string[][] = Array.from({ length: KEYS.length / BATCH }, (_, i) =>
  KEYS.slice(i * BATCH, (i + 1) * BATCH),
);
const RULES = { limits: { bench: { limit: 1, per: '10y', burst: LIMIT, mode: 'exact' } } } as const;
const SERVICE = '/weir.v1.LimiterService';

/** `read` gives what each key of a request has left. */
async function contender(
  program: Program,
  address: string,
  requests: readonly Uint8Array[],
  open: (session: Awaited<ReturnType<typeof dial>>) => Exchange,
  read: (answer: Buffer) => number[],
): Promise<Contender> {
  const session = await dial(address);
  const exchange = open(session);
  const used = new Float64Array(requests.length);
  return {
    pids: [program.pid!],
    async call(n): Promise<number> {
      const place = n % requests.length;
      const left = read(await exchange(requests[place]!));
      used[place] = Math.max(used[place]!, LIMIT * left.length - sum(left));
      return left.length;
    },
    charged: async () => sum([...used]),
    stop(): Promise<unknown> {
      session.destroy();
      return program.stop();
    },
  };
}

export async function weirBatched(): Promise<Contender> {
  const node = await spawnNode('--rules', rulesFile(RULES));
  const requests = BATCHES.map((keys) => {
    const batch = { rules: ['bench'], ruleIndexes: keys.map(() => 0), keys };
    return SyncRequest.encode(SyncRequest.fromPartial({ id: 1, batch })).finish();
  });
  // An answer starts with its id, which is field 1.
  const open: Parameters<typeof contender>[3] = (session) =>
    streamed(session, `${SERVICE}/Sync`, (message) => message[0] === 8);
  return contender(node, node.address, requests, open, (answer) => SyncResponse.decode(answer).verdicts!.remaining);
}

/** Field 3 of each field 1. */
function gubernatorRemaining(answer: Buffer): number[] {
  const left: number[] = [];
  for (const outer = new BinaryReader(answer); outer.pos < outer.len; ) {
    outer.tag();
    for (const inner = new BinaryReader(outer.bytes()); inner.pos < inner.len; ) {
      const [field, type] = inner.tag();
      if (field === 3) left.push(inner.uint32());
      else if (field === 1 || field === 5) throw new Error('Gubernator refused or failed');
      else inner.skip(type);
    }
  }
  return left;
}

export async function gubernator(binary: string, tuning: Record<string, string>): Promise<Contender> {
  const address = `127.0.0.1:${await freePort()}`;
  const gossip = `127.0.0.1:${await freePort()}`;
  const program = await new Program(binary, [], /GRPC Listening/, {
    ...{
      GUBER_GRPC_ADDRESS: address,
      GUBER_ADVERTISE_ADDRESS: address,
      GUBER_HTTP_ADDRESS: `127.0.0.1:${await freePort()}`,
    },
    ...{
      GUBER_MEMBERLIST_BIND_ADDRESS: gossip,
      GUBER_MEMBERLIST_ADDRESS: gossip,
      GUBER_MEMBERLIST_KNOWN_NODES: gossip,
    },
    ...{ GUBER_MEMBERLIST_ADVERTISE_ADDRESS: address, OTEL_TRACES_EXPORTER: 'none', OTEL_TRACES_SAMPLER: 'always_off' },
    ...tuning,
  }).start();
  const encode = (keys: readonly string[]): Uint8Array => {
    const writer = new BinaryWriter();
    const { LengthDelimited: text, Varint: count } = WireType;
    for (const key of keys) {
      writer.tag(1, text).fork().tag(1, text).string('bench').tag(2, text).string(key);
      writer.tag(3, count).uint32(1).tag(4, count).uint32(LIMIT).tag(5, count).uint32(3_600_000).join();
    }
    return writer.finish();
  };
  const open: Parameters<typeof contender>[3] = (session) => unary(session, '/pb.gubernator.V1/GetRateLimits');
  await until('it has found itself', async () => {
    const session = await dial(address);
    const left = open(session)(encode(['probe'])).then(gubernatorRemaining);
    return left.then(Boolean, () => false).finally(() => session.close());
  });
  return contender(program, address, BATCHES.map(encode), open, gubernatorRemaining);
}

async function acquiring(program: Program, address: string): Promise<Contender> {
  const requests = KEYS.map((key) =>
    AcquireRequest.encode(AcquireRequest.fromPartial({ checks: [{ rule: 'bench', key }] })).finish(),
  );
  const read = (answer: Buffer): number[] => [AcquireResponse.decode(answer).remaining ?? LIMIT];
  return contender(program, address, requests, (session) => unary(session, `${SERVICE}/Acquire`), read);
}

export async function weirUnary(): Promise<Contender> {
  const node = await spawnNode('--rules', rulesFile(RULES));
  return acquiring(node, node.address);
}

export async function emptyAcquire(): Promise<Contender> {
  return { ...(await acquiring(...(await startEmptyHandler('grpc-js')))), charged: async () => undefined };
}
