// Traffic for the fairness benchmark and simulation. Each call is planned beforehand, so demand does not depend on answers.

export const CLIENTS = 20;
export const PRIORITIES = { paid: '90%', batch: '10%' } as const;

/** A limit of `limit` tokens in `perMs`, which is also the most that it can admit at once. */
export interface Capacity {
  readonly limit: number;
  readonly perMs: number;
}

export interface Call {
  /** In ms from the start, as all times are. */
  readonly at: number;
  readonly client: number;
  readonly cost: number;
  readonly tenant?: string | undefined;
  readonly priority?: string | undefined;
  readonly maxWaitMs?: number | undefined;
}

/** What a caller saw. */
export interface Answer extends Call {
  readonly askedAt: number;
  readonly answeredAt: number;
  readonly allowed: boolean;
  readonly degraded: boolean;
  /** Answered without a trip to a node. */
  readonly local: boolean;
}

export interface Span {
  readonly from: number;
  readonly until: number;
}

export interface Traffic extends Span {
  readonly maxWaitMs: number | undefined;
  readonly random: () => number;
}

/** One caller, which asks for `demand` times the limit. */
interface Caller extends Pick<Call, 'client' | 'cost' | 'tenant' | 'priority'> {
  readonly demand: number;
}

function callsOf(callers: readonly Caller[], { limit, perMs }: Capacity, traffic: Traffic): Call[] {
  const { from, until, maxWaitMs, random } = traffic;
  const calls: Call[] = [];
  for (const { demand, ...call } of callers) {
    const gapMs = (call.cost * perMs) / (demand * limit);
    for (let at = from + random() * gapMs; at < until; at += (0.5 + random()) * gapMs) {
      calls.push({ at, maxWaitMs, ...call });
    }
  }
  return calls;
}

function times<T>(length: number, make: (index: number) => T): T[] {
  return Array.from({ length }, (_, index) => make(index));
}

export function isLight({ tenant }: Call): boolean {
  return tenant?.startsWith('light') === true;
}

/**
 * 50 tenants at 3 times the limit. Forty are light and ask for 20% of it together, which leaves 8% for each of the
 * others. Nine of those ask for twice that, at costs from 1 to a fifth of the capacity. The last has 100 callers in all
 * clients, where every other tenant has one. With more heavy tenants, a share would be too few of the largest calls:
 * as it is, it takes 100 periods to make 40.
 */
export function tenantCalls(capacity: Capacity, traffic: Traffic): Call[] {
  const small = Math.ceil(capacity.limit / 100);
  const light = times(40, (i) => ({ tenant: `light-${i}`, client: i % CLIENTS, cost: 1 + (i % small), demand: 0.005 }));
  const heavy = times(9, (i) => {
    const cost = Math.round((capacity.limit / 5) ** (i / 8));
    return { tenant: `heavy-${i}`, client: (2 * i) % CLIENTS, cost, demand: 0.16 };
  });
  const eager = times(100, (i) => ({ tenant: 'eager', client: i % CLIENTS, cost: small + 1, demand: 0.0136 }));
  return callsOf([...light, ...heavy, ...eager], capacity, traffic);
}

/** Paid calls ask for half of the limit throughout. From `floodAt`, batch calls bring the whole to 3 times the limit. */
export function floodCalls(capacity: Capacity, traffic: Traffic, floodAt: number): Call[] {
  const callers = (priority: string, demand: number): Caller[] =>
    times(CLIENTS, (client) => ({ priority, client, cost: 1 + (client % 5), demand: demand / CLIENTS }));
  return [
    ...callsOf(callers('paid', 0.5), capacity, traffic),
    ...callsOf(callers('batch', 2.5), capacity, { ...traffic, from: floodAt }),
  ];
}

/** All clients alike, at cost 1, asking for `demand` times the limit together. */
export function evenCalls(capacity: Capacity, traffic: Traffic, demand: number): Call[] {
  const callers = times(CLIENTS, (client) => ({ client, cost: 1, demand: demand / CLIENTS }));
  return callsOf(callers, capacity, traffic);
}
