// How far optimistic keys go over their limit, when each key's calls are spread at random over many clients.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../client/index.js';
import { startCluster } from '../../test/rig/servers.js';
import { percent, type Row, sum } from '../rows.js';

const CLIENTS = 20;
const LIMIT = 100;
const PER_MS = 60_000;
const RUN_MS = 80_000;
/** Each key's calls a minute. The slower abusers are the harder ones, since each client seldom hears of them. */
const HONEST = [5, 15, 30, 60].flatMap((rate) => Array<number>(100).fill(rate));
const ABUSIVE = [130, 300, 1000, 6000].flatMap((rate) => Array<number>(15).fill(rate));

/** The most of these times that fall in one period. */
function busiest(times: number[]): number {
  times.sort((a, b) => a - b);
  let first = 0;
  return Math.max(
    0,
    ...times.map((time, last) => {
      while (times[first]! <= time - PER_MS) first++;
      return last - first + 1;
    }),
  );
}

export async function* optimistic(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { search: { limit: LIMIT, per: '1m', mode: 'optimistic' } } }, 3);
  const clients = await Promise.all(Array.from({ length: CLIENTS }, () => connect(cluster.addresses)));
  const endAt = performance.now() + RUN_MS;
  const keys = [...HONEST, ...ABUSIVE].map((rate) => ({ rate, admitted: [] as number[], calls: 0, local: 0 }));
  let degraded = 0;
  await Promise.all(
    keys.map(async (key, i) => {
      const gap = (): number => (-Math.log(1 - Math.random()) * PER_MS) / key.rate;
      for (let due = performance.now() + gap(); due < endAt; due += gap()) {
        await sleep(Math.max(0, due - performance.now()));
        const client = clients[Math.floor(Math.random() * CLIENTS)]!;
        const local = client.tryLocal('search', `user-${i}`);
        const decision = local ?? (await client.acquire('search', `user-${i}`));
        key.calls++;
        if (local) key.local++;
        if (decision.degraded) degraded++;
        if (decision.allowed) key.admitted.push(performance.now());
      }
    }),
  );
  await Promise.all(clients.map((client) => client.close()));
  await cluster.stop();
  if (degraded > 0) throw new Error(`${degraded} decisions were degraded`);

  const most = keys.map(({ admitted }) => busiest(admitted));
  const bound = LIMIT + Math.max(LIMIT / 10, CLIENTS);
  const worst = Math.max(...most);
  const what = `${CLIENTS} clients at ${LIMIT} a minute`;
  yield {
    what: `${what}: most admitted on one key in any minute`,
    measured: `${worst}`,
    target: `at most ${bound}`,
    met: worst <= bound,
  };
  const excess = sum(most.map((count) => Math.max(0, count - LIMIT)));
  const over = excess / (sum(most) - excess);
  yield { what: 'Over the limit, in all', measured: percent(over), target: 'under 2%', met: over < 0.02 };
  const ofAbusive = percent(excess / (ABUSIVE.length * LIMIT));
  yield { what: 'The same, of the abusive keys alone', measured: ofAbusive, target: '', met: undefined };
  const honest = keys.slice(0, HONEST.length);
  const calls = sum(honest.map((key) => key.calls));
  const refused = calls - sum(honest.map((key) => key.admitted.length));
  yield { what: 'Calls refused on honest keys', measured: `${refused}`, target: '0', met: refused === 0 };
  const measured = percent(sum(honest.map((key) => key.local)) / calls, 1);
  yield { what: 'Calls on honest keys that did not wait', measured, target: '', met: undefined };
}
