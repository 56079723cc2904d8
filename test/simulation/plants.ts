// Faults planted by hand, which the simulation must catch.
import { Breakers } from '../../client/breakers/breakers.js';
import { LocalBreaker } from '../../client/breakers/local-breaker.js';
import { Link } from '../../client/connection/link.js';
import { NodeClock } from '../../client/connection/node-clock.js';
import { Stream } from '../../client/connection/stream.js';
import { Outage } from '../../client/limits/outage.js';
import { OptimisticKeys } from '../../client/optimistic/keys.js';
import { OutcomeWindow } from '../../core/breakers/outcome-window.js';
import { Lease } from '../../core/leases/lease.js';
import { LeasePlan } from '../../core/leases/plan.js';
import { WindowPlan } from '../../core/leases/window-plan.js';
import { slidingWindow } from '../../core/limits/algorithms/window.js';
import { Backlog } from '../../core/usage/backlog.js';
import { Rollout } from '../../server/rules/rollout.js';
import { ExpiryKeeper } from '../../server/store/failover/expiry-keeper.js';
import { FailoverStore } from '../../server/store/failover/failover-store.js';
import { Handover } from '../../server/store/failover/handover.js';
import { Redis } from './redis.js';

// biome-ignore lint/suspicious/noExplicitAny: a plant reaches into any method, private ones too
type Method = (...args: any[]) => any;

/** The overridden methods that nothing has called yet. */
const unused = new Set<string>();

function override(
  type: { name: string; prototype: object },
  name: string,
  plant: (original: Method, ...args: Parameters<Method>) => unknown,
): void {
  const methods = type.prototype as Record<string, Method>;
  const original = methods[name];
  const label = `${type.name}.${name}`;
  if (typeof original !== 'function') throw new Error(`a plant overrides ${label}, which does not exist`);
  unused.add(label);
  methods[name] = function (...args) {
    unused.delete(label);
    return plant.call(this, original.bind(this), ...args);
  };
}

const PLANTS: Record<string, () => void> = {
  'extra-token': () =>
    override(LeasePlan, 'collect', (collect, id, now) => {
      const grant = collect(id, now);
      return grant.tokens > 0 ? { ...grant, tokens: grant.tokens + 1 } : grant;
    }),
  // A leased token counts from its draw, and not from the end of its life.
  'undated-draw': () => void Object.assign(slidingWindow, { postdates: false }),
  'outlives-window': () =>
    override(WindowPlan, 'distribute', (distribute, v) => distribute({ ...v, at: v.at - (v.at % 1000) })),
  // A confirmation renews the allowance, whatever it says of the key.
  'deaf-optimist': () => override(OptimisticKeys, 'hear', () => {}),
  'whole-allowance': () => override(OptimisticKeys, 'allowance', (_, limit) => limit.limit / 2),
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
  'worst-client-counts': () => override(OutcomeWindow, 'active', () => []),
  'probes-without-permit': () =>
    override(LocalBreaker, 'askFleet', () => ({ allowed: true, probe: true, end: () => {} })),
  'no-write-back': () => override(Backlog, 'add', () => {}),
  'late-batch-counts': () => {
    override(NodeClock, 'timeAt', () => 0);
    override(Link, 'undo', () => {});
  },
  // Every call that got no answer is taken to have run.
  'unread-receipts': () => override(FailoverStore, 'resolve', (resolve, doubt) => resolve(doubt, true)),
  'no-restore': () => override(FailoverStore, 'raise', async () => 0),
  'forgetful-client': () => override(Outage, 'limitsFor', (_, { limit }) => [limit]),
  'no-handover': () => override(Handover, 'leave', async () => {}),
  'old-file-returns': () => override(Rollout, 'replaces', (_, file, record) => file !== record.file),
  'old-expiry': () => override(ExpiryKeeper, 'tick', () => {}),
};

/** Plants a fault. Call the result after the run: it throws if a method that was overridden never ran. */
export function plant(name: string): () => void {
  if (!Object.hasOwn(PLANTS, name)) throw new Error(`--plant is one of ${Object.keys(PLANTS).join(', ')}`);
  PLANTS[name]!();
  return () => {
    if (unused.size > 0) throw new Error(`the plant ${name} overrides ${[...unused].join(' and ')}, which never ran`);
  };
}
