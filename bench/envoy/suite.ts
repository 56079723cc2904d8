// Weir and envoyproxy/ratelimit behind a real Envoy, each with a Redis of its own.
import { chosen, inTurns, median, type Row, ratioRow, whole } from '../rows.js';
import { type Service, startRatelimit, startWeir } from '../servers/rls.js';
import { behindEnvoy, type Proxied } from './load.js';

type Start = () => Promise<Service>;

const SHAPES: [name: string, keys: number][] = [
  ['one busy key', 1],
  ['10,000 keys', 10_000],
];
/** Each row takes the peer's best. On one thread, with fewer collections, it spends the least CPU. */
const SETTINGS: Record<string, string>[] = [
  { REDIS_PIPELINE_WINDOW: '150us' },
  { REDIS_PIPELINE_WINDOW: '150us', GOMAXPROCS: '1', GOGC: '400' },
];

function uncheckedRow(what: string, runs: number[], against: number[]): Row {
  const [ours, target] = [runs.map(whole).join(', '), 'no more'];
  if (against.length === 0) return { what, measured: `not run (Weir: ${ours})`, target, met: undefined };
  const measured = `${ours} against ${against.map(whole).join(', ')}`;
  return { what, measured, target, met: median(runs) <= median(against) };
}

export async function* envoy(): AsyncIterable<Row> {
  const { ENVOY, ENVOY_RATELIMIT } = process.env;
  const ours: Start = () => startWeir('hour');
  const peers: Start[] = ENVOY_RATELIMIT
    ? SETTINGS.map((each) => () => startRatelimit(ENVOY_RATELIMIT, 'hour', each))
    : [];
  for (const [name, keys] of SHAPES) {
    const what = `Behind Envoy, ${name}`;
    if (!chosen(what)) continue;
    if (!ENVOY) {
      yield { what, measured: 'not run', target: '', met: undefined };
      continue;
    }
    const runs = await inTurns([ours, ...peers], async (start) => behindEnvoy(ENVOY, await start(), keys));
    /** Weir's runs, and those of the peer's setting with the highest or the lowest figure. */
    const sides = (figure: keyof Proxied, best: 'highest' | 'lowest'): [number[], number[]] => {
      const figures = (start: Start): number[] => runs.get(start)!.map((run) => run[figure]);
      const ascending = peers.map(figures).sort((a, b) => median(a) - median(b));
      return [figures(ours), ascending.at(best === 'highest' ? -1 : 0) ?? []];
    };
    yield ratioRow(`${what}: calls a CPU-second`, ...sides('perCpuSecond', 'highest'), { least: 2 });
    yield ratioRow(`${what}: p99 in µs`, ...sides('p99Us', 'lowest'), { most: 1 });
    yield uncheckedRow(`${what}: passed unchecked, of a million`, ...sides('unchecked', 'lowest'));
  }
}
