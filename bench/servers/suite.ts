import { chosen, inTurns, median, type Row, ratioRow, withSpread } from '../rows.js';
import { type Contender, type Load, type Served, serve } from './load.js';
import { emptyAcquire, gubernator, weirBatched, weirUnary } from './memory.js';
import { emptyRls, envoyRatelimit, limitador, weirRls } from './rls.js';

type Start = () => Promise<Contender>;

/** Well within what each side can serve. */
const EQUAL_LOAD = 2000;

/** A peer's settings to try. None if its variable does not give the path of its program. */
function peer<T>(
  variable: string,
  start: (binary: string, setting: T) => Promise<Contender>,
  ...settings: T[]
): Start[] {
  const binary = process.env[variable];
  return binary ? settings.map((setting) => () => start(binary, setting)) : [];
}

/** One row for each peer, which gets the best of its settings, and one for each of the `floors`, which have no target. */
async function* contest(
  what: string,
  load: Load,
  figure: keyof Served,
  bound: Parameters<typeof ratioRow>[3],
  ours: Start,
  peers: Record<string, Start[]>,
  floors: Record<string, Start> = {},
): AsyncIterable<Row> {
  if (!chosen(what)) return;
  const all = [ours, ...Object.values(peers).flat(), ...Object.values(floors)];
  const runs = await inTurns(all, async (start) => serve(await start(), load));
  const figures = (start: Start): number[] => runs.get(start)!.map((run) => run[figure]);
  for (const [name, starts] of Object.entries(peers)) {
    const ascending = starts.map(figures).sort((a, b) => median(a) - median(b));
    yield ratioRow(`${what}, against ${name}`, figures(ours), ascending.at('least' in bound ? -1 : 0) ?? [], bound);
  }
  for (const [name, start] of Object.entries(floors)) {
    yield { what: `${what}, of ${name}`, measured: withSpread(figures(start)), target: '', met: undefined };
  }
}

export async function* servers(): AsyncIterable<Row> {
  // On one thread its workers need no waking, so each decision costs less CPU.
  const oneThread = { GUBER_WORKER_COUNT: '1', GOMAXPROCS: '1', GOGC: '400' };
  const gubernators = { Gubernator: peer<Record<string, string>>('GUBERNATOR', gubernator, {}, oneThread) };
  yield* contest(
    'Batches in memory: decisions a CPU-second',
    { inFlight: 8 },
    'perCpuSecond',
    { least: 2 },
    weirBatched,
    gubernators,
  );
  const services = {
    'envoyproxy/ratelimit': peer('ENVOY_RATELIMIT', envoyRatelimit, '0', '150us'),
    Limitador: peer('LIMITADOR', limitador, 'redis' as const),
    'Limitador with its cache': peer('LIMITADOR', limitador, 'redis_cached' as const),
  };
  const floors = {
    'an empty grpc-js handler': (): Promise<Contender> => emptyRls('grpc-js'),
    'an empty node:http2 handler': (): Promise<Contender> => emptyRls('node:http2'),
  };
  yield* contest(
    'ShouldRateLimit: calls a CPU-second',
    { inFlight: 64 },
    'perCpuSecond',
    { least: 2 },
    weirRls,
    services,
    floors,
  );
  yield* contest(
    `ShouldRateLimit at ${EQUAL_LOAD} a second: p99 in µs`,
    { perSecond: EQUAL_LOAD },
    'p99Us',
    { most: 1 },
    weirRls,
    services,
    floors,
  );
  const empty = { 'an empty grpc-js handler': [emptyAcquire] };
  yield* contest('Unary Acquire: calls a second', { inFlight: 64 }, 'perSecond', { least: 0.85 }, weirUnary, empty);
}
