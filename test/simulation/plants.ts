// Faults planted by hand, which the simulation must catch.
import { Breakers } from '../../client/breakers/breakers.js';
import { LocalBreaker } from '../../client/breakers/local-breaker.js';
import { Stream } from '../../client/link/stream.js';
import { Tally } from '../../core/breaking/tally.js';
import { Lease } from '../../core/leasing/lease.js';
import { LeasePlan } from '../../core/leasing/plan.js';
import { Redis } from './redis.js';

// biome-ignore lint/suspicious/noExplicitAny: a plant reaches into any method, private ones too
type Method = (...args: any[]) => any;

function override(
  type: { prototype: object },
  name: string,
  plant: (original: Method, ...args: Parameters<Method>) => unknown,
): void {
  const methods = type.prototype as Record<string, Method>;
  const original = methods[name]!;
  methods[name] = function (...args) {
    return plant.call(this, original.bind(this), ...args);
  };
}

export const PLANTS: Record<string, () => void> = {
  'extra-token': () =>
    override(LeasePlan, 'collect', (collect, id, now) => {
      const grant = collect(id, now);
      return grant.tokens > 0 ? { ...grant, tokens: grant.tokens + 1 } : grant;
    }),
  'unmarked-grant': () =>
    override(Lease, 'accept', (accept, grant, ...times) => accept({ ...grant, degraded: false }, ...times)),
  'dropped-tokens': () =>
    override(Lease, 'accept', (accept, grant, ...times) => accept({ ...grant, tokens: grant.tokens >> 1 }, ...times)),
  'split-request': () =>
    override(Redis, 'apply', (apply, steps: object[]) => apply(steps.map((step) => ({ ...step, joined: false })))),
  'long-timeout': () => override(Stream, 'request', (request, message, ms) => request(message, 2 * ms)),
  'forgetful-reconnect': () =>
    override(Breakers, 'follow', (follow, states, whole) =>
      follow(whole ? states.map((state: object) => ({ ...state, state: 'closed', since: 1 })) : states, whole),
    ),
  'worst-client-counts': () => override(Tally, 'active', () => []),
  'probes-without-permit': () =>
    override(LocalBreaker, 'askFleet', () => ({ allowed: true, probe: true, end: () => {} })),
};
