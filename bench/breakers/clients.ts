import { setTimeout as sleep } from 'node:timers/promises';
import { ConsecutiveBreaker, circuitBreaker, handleAll } from 'cockatiel';
import Opossum from 'opossum';
import { connect, type Weir } from '../../client/index.js';
import { steadyNow } from '../../runtime/clock.js';
import { fail, reaches, succeed } from '../../test/rig/calls.js';

export type Contender = 'weir' | 'cockatiel' | 'opossum';

let clients: Weir[] = [];
const refusedAt = new Map<string, number[]>();

export async function open(addresses: readonly string[]): Promise<void> {
  clients = await Promise.all(addresses.map((address) => connect(address, { connectTimeoutMs: 10_000 })));
  for (const weir of clients) {
    weir.onTransition(async ({ breaker, key, to }) => {
      if (breaker !== 'spread' || to !== 'open' || (await reaches(weir, breaker, key, succeed))) return;
      refusedAt.set(key, [...(refusedAt.get(key) ?? []), steadyNow()]);
    });
  }
}

/** By key, when each client first refused a call. */
export function refusals(): Map<string, number[]> {
  return refusedAt;
}

/** Calls at random moments, `rate` a second, without waiting for answers. */
async function offer(rate: number, from: number, until: number, call: () => unknown): Promise<void> {
  const gap = (): number => (-Math.log(1 - Math.random()) * 1000) / rate;
  for (let at = from + gap(); at < until; at += gap()) {
    await sleep(Math.max(0, at - steadyNow()));
    call();
  }
}

/** Opossum has no rule for a run of failures. The nearest is any failure rate, once its window has five calls. */
function opossumOf(dependency: () => Promise<void>): Opossum {
  return new Opossum(dependency, {
    volumeThreshold: 5,
    errorThresholdPercentage: 1,
    resetTimeout: 2000,
    timeout: false,
  });
}

/** The calls of each contender that reach a dependency which is healthy until `downAt`, and then fails at once. */
export async function outage(startAt: number, downAt: number, endAt: number): Promise<Record<Contender, number>> {
  const leaked = { weir: 0, cockatiel: 0, opossum: 0 };
  const dependencyOf = (contender: Contender) => (): Promise<void> => {
    if (steadyNow() < downAt) return succeed();
    leaked[contender]++;
    return fail();
  };
  const runs = clients.map((weir) => {
    const cockatiel = circuitBreaker(handleAll, { halfOpenAfter: 2000, breaker: new ConsecutiveBreaker(5) });
    const opossum = opossumOf(dependencyOf('opossum'));
    return offer(10, startAt, endAt, () => {
      reaches(weir, 'leak', '', dependencyOf('weir'));
      cockatiel.execute(dependencyOf('cockatiel')).catch(() => {});
      // With no healthy calls in its window, it too trips on the fifth failure.
      if (steadyNow() >= downAt) opossum.fire().catch(() => {});
    }).then(() => opossum.shutdown());
  });
  await Promise.all(runs);
  return leaked;
}

/** When each call reached a dependency that fails after `holdMs`. */
export async function probes(startAt: number, endAt: number, holdMs: number): Promise<number[]> {
  const times: number[] = [];
  const dependency = (): Promise<void> => {
    times.push(steadyNow());
    return sleep(holdMs).then(fail);
  };
  await Promise.all(clients.map((weir) => offer(50, startAt, endAt, () => reaches(weir, 'probed', '', dependency))));
  return times;
}

/** Of ten clients, the first fails every call and is offered as many as the rest together. */
export async function sick(ms: number): Promise<{ calls: number; refused: number; opened: number }> {
  const result = { calls: 0, refused: 0, opened: 0 };
  const [first, ...healthy] = clients.slice(0, 10);
  const startAt = steadyNow();
  const runs = healthy.map((weir) => {
    weir.onTransition(({ breaker }) => breaker === 'sick' && result.opened++);
    return offer(50, startAt, startAt + ms, async () => {
      result.calls++;
      if (!(await reaches(weir, 'sick', '', succeed))) result.refused++;
    });
  });
  await Promise.all([...runs, offer(450, startAt, startAt + ms, () => reaches(first!, 'sick', '', fail))]);
  return result;
}
