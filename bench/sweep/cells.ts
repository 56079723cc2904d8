import type { LimitSpec } from '../../core/limits/limit.js';

export interface Cell {
  readonly rule: keyof typeof LIMITS;
  readonly store: 'Redis' | 'memory';
  readonly via: 'SDK' | 'gRPC' | 'Envoy' | 'HTTP' | 'middleware';
  readonly keys: number;
  readonly checks: number;
  /** Calls take turns over this many copies of the `minute` rule. */
  readonly rules: number;
  readonly clients: number;
  /** Checks that each SDK client has under way, which sets the size of its batches. */
  readonly inFlight: number;
  readonly cost: number;
  readonly refused: boolean;
}

export interface Axis {
  readonly what: string;
  readonly cells: Record<string, Partial<Cell>>;
  /** How many times dearer than the cell before it a cell may be. */
  readonly most?: number;
}

export const MANY_RULES = 10_000;
export const LIMITS = {
  minute: { limit: 1e9, per: '1m', mode: 'exact' },
  second: { limit: 1e9, per: '1s', mode: 'exact' },
  fixed: { limit: 1e9, per: '1m', algorithm: 'fixed-window', mode: 'exact' },
  log: { limit: 1e12, per: '1m', algorithm: 'sliding-log' },
  leaky: { limit: 1e9, per: '1s', algorithm: 'leaky-bucket' },
  exact: { limit: 1000, per: '1s', burst: 1e9, mode: 'exact' },
  leased: { limit: 1e8, per: '1s', burst: 1e9 },
  strict: { limit: 1, per: '1m' },
  /** Filled with single tokens before it is asked for many, which must then be found among its entries. */
  'full-log': { limit: 10_000, per: '1h', algorithm: 'sliding-log' },
} satisfies Record<string, LimitSpec>;

export const BASE: Cell = {
  rule: 'minute',
  store: 'Redis',
  via: 'SDK',
  keys: 1000,
  checks: 1,
  rules: 1,
  clients: 1,
  inFlight: 512,
  cost: 1,
  refused: false,
};

function along<K extends keyof Cell>(field: K, values: Cell[K][], rest: Partial<Cell> = {}): Axis['cells'] {
  return Object.fromEntries(values.map((value) => [`${value}`, { ...rest, [field]: value }]));
}

const ALGORITHMS: Cell['rule'][] = ['exact', 'leased', 'leaky', 'fixed', 'minute', 'second', 'log'];
/** Flat, for a step of tenfold or more. */
const FLAT = 2;

export const AXES: readonly Axis[] = [
  { what: 'Rule, on Redis', cells: along('rule', ALGORITHMS) },
  { what: 'Rule, in memory', cells: along('rule', ALGORITHMS, { store: 'memory' }) },
  { what: 'Way in', cells: along('via', ['SDK', 'gRPC', 'Envoy', 'HTTP', 'middleware']) },
  { what: 'Keys, on Redis', cells: along('keys', [1, 1000, 1e6]), most: FLAT },
  { what: 'Keys, in memory', cells: along('keys', [1, 1000, 1e6], { store: 'memory' }), most: FLAT },
  { what: 'Checks a request, on Redis', cells: along('checks', [1, 4, 16]), most: FLAT },
  { what: 'Checks a request, in memory', cells: along('checks', [1, 16], { store: 'memory' }), most: FLAT },
  { what: 'Rules', cells: along('rules', [10, MANY_RULES]), most: FLAT },
  { what: 'Checks in flight', cells: along('inFlight', [1, 16, 512]), most: FLAT },
  { what: 'Clients, with 16 in flight each', cells: along('clients', [1, 5, 50, 500], { inFlight: 16 }), most: FLAT },
  { what: 'Outcome', cells: { allowed: {}, refused: { rule: 'strict', refused: true } }, most: FLAT },
  { what: 'Cost admitted by a sliding log', cells: along('cost', [1, 10_000], { rule: 'log' }), most: FLAT },
  {
    what: 'Cost asked of a full sliding log',
    cells: along('cost', [1, 100, 5000], { rule: 'full-log', keys: 1, refused: true }),
    most: FLAT,
  },
];
