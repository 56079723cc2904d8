import { unknownRule } from '../../core/error.js';
import { checkLength, invalid } from '../../core/input.js';
import { AdminServiceService } from '../../proto/gen/weir/v1/admin.js';
import type { GetStatsRequest, GetStatsResponse, RuleStats } from '../../proto/gen/weir/v1/stats.js';
import type { Peers } from '../cluster/peers.js';
import type { Engine } from '../engine/engine.js';
import { breakersOfCluster, mergeTransitions } from './breakers.js';
import { COLUMNS, sumsOf, troubleFirst } from './counts.js';
import type { Monitor } from './monitor.js';
import { BY_CALLS, BY_REFUSALS, BY_SHADOWED, heaviest } from './sketch.js';
import { LIVE_SECONDS, scopeOf, type Traffic } from './traffic.js';

const MAX_RULES = 200;
const MAX_KEYS = 100;
const MAX_PATTERNS = 200;
const PEER_DEADLINE_MS = 500;

function withDefaults(request: GetStatsRequest): GetStatsRequest {
  const count = (name: 'seconds' | 'rules' | 'keys', usual: number, most: number): number => {
    const value = request[name];
    if (Number.isInteger(value) && value >= 0 && value <= most) return value || usual;
    throw invalid(`${name} must be a whole number up to ${most}, not ${value}`);
  };
  checkLength(request.patterns.length, 'patterns', MAX_PATTERNS);
  return {
    ...request,
    seconds: count('seconds', LIVE_SECONDS, LIVE_SECONDS),
    rules: count('rules', 50, MAX_RULES),
    keys: count('keys', 20, MAX_KEYS),
  };
}

type Part = Pick<GetStatsResponse, 'untilMs' | 'total' | 'rules'>;

function sumSeries(parts: readonly Part[], pick: (part: Part) => RuleStats[]): RuleStats[] {
  const sums = new Map<string, RuleStats>();
  const { untilMs, total } = parts[0]!;
  const zeros = (): number[] => total!.allowed.map(() => 0);
  for (const part of parts) {
    // A peer may have answered in the next second. A greater gap is a wrong clock, which must not hide its traffic.
    const shift = part.untilMs - untilMs === 1000 ? 1 : 0;
    for (const series of pick(part)) {
      const sum = sums.get(series.rule) ?? {
        rule: series.rule,
        allowed: zeros(),
        refused: zeros(),
        degraded: zeros(),
        shadowed: zeros(),
      };
      for (const column of COLUMNS)
        sum[column] = sum[column].map((count, i) => count + (series[column][i - shift] ?? 0));
      sums.set(series.rule, sum);
    }
  }
  const ranked = [...sums.values()].map((series) => ({ series, sums: sumsOf(series) }));
  return ranked.sort((a, b) => troubleFirst(a.sums, b.sums)).map(({ series }) => series);
}

type Ask = (node: string, request: GetStatsRequest) => GetStatsResponse | Promise<GetStatsResponse | undefined>;

/** The first `most` rules. One that refuses on one node may be too quiet for another's list, so that node is asked for it. */
async function rulesOfCluster(
  byNode: ReadonlyMap<string, GetStatsResponse>,
  saved: readonly Part[],
  most: number,
  asked: GetStatsRequest,
  ask: Ask,
): Promise<RuleStats[]> {
  const parts = [...byNode.values(), ...saved];
  const first = sumSeries(parts, (part) => part.rules).slice(0, most);
  const rest = await Promise.all(
    [...byNode].map(async ([node, { rules }]) => {
      const missing = first.map(({ rule }) => rule).filter((name) => !rules.some(({ rule }) => rule === name));
      if (rules.length < asked.rules || missing.length === 0) return [];
      const answer = await ask(node, { ...asked, patterns: missing, keys: 1 });
      // An older node ignores the patterns.
      return answer ? [{ ...answer, rules: answer.rules.filter(({ rule }) => missing.includes(rule)) }] : [];
    }),
  );
  return rest.flat().length === 0 ? first : sumSeries([...parts, ...rest.flat()], (part) => part.rules).slice(0, most);
}

/** The statistics of every node that answers in time, added up, with the traffic that the others have saved. */
export async function getStats(
  engine: Engine,
  monitor: Monitor,
  peers: Peers,
  savedWithout: (answered: ReadonlySet<string>) => Promise<Traffic | undefined>,
  given: GetStatsRequest,
): Promise<GetStatsResponse> {
  const request = withDefaults(given);
  if (request.local) return monitor.stats(engine, request);
  if (request.rule !== '' && !engine.view.rules.counts(request.rule)) throw unknownRule(request.rule);
  // What is among the busiest in all may be further down on one node.
  const wider = { ...request, rules: Math.min(MAX_RULES, 2 * request.rules), keys: MAX_KEYS, local: true };
  const own = monitor.stats(engine, wider);
  const { view } = engine;
  const { others } = view;
  const ask: Ask = (id, asked) =>
    id === view.id
      ? monitor.stats(engine, asked)
      : peers.ask(id, AdminServiceService.getStats, asked, PEER_DEADLINE_MS);
  const answers = await Promise.all(others.map(({ id }) => ask(id, wider)));
  const byNode = new Map([[view.id, own]]);
  for (const [i, answer] of answers.entries()) if (answer) byNode.set(others[i]!.id, answer);
  const parts = [...byNode.values()];
  const gone = await savedWithout(new Set(byNode.keys()));
  const saved = gone
    ? [gone.read(request.seconds, MAX_RULES, request.rule, own.untilMs, scopeOf(request.patterns))]
    : [];
  const all = <T>(pick: (part: GetStatsResponse) => T[]): T[] => parts.flatMap(pick);
  const [busiest, refused] = [all((part) => part.busiestKeys), all((part) => part.mostRefusedKeys)];
  return {
    untilMs: own.untilMs,
    total: sumSeries([...parts, ...saved], (part) => [part.total!])[0],
    rules: await rulesOfCluster(byNode, saved, request.rules, wider, ask),
    busiestKeys: heaviest(busiest, BY_CALLS, request.keys),
    mostRefusedKeys: heaviest(refused, BY_REFUSALS, request.keys),
    mostShadowedKeys: heaviest(
      all((part) => part.mostShadowedKeys),
      BY_SHADOWED,
      request.keys,
    ),
    breakers: breakersOfCluster(byNode, view),
    transitions: mergeTransitions(all((part) => part.transitions)),
    nodes: parts.length,
    silentNodes: others.filter((_, i) => answers[i] === undefined).map(({ address }) => address),
  };
}
