// The rules and the timeline of each seed.
import type { RulesDocument } from '../../core/rules/rules.js';

export const HOT = { limit: 200, per: '1s', burst: 60 };
export const LOGIN = { limit: 5, per: '1s' };
export const PROBES = 2;
export const OPEN_MS = 500;
const PROBE_TIMEOUT_MS = 1000;

export const RULES: RulesDocument = {
  limits: {
    // Overloaded throughout.
    hot: HOT,
    // Under its limit, unless refused requests are charged to it.
    easy: { limit: 60, per: '1s', burst: 30 },
    login: LOGIN,
    once: { limit: 1, per: '1h' },
    // Each request has a key of its own here, which shows whether it was charged.
    witness: { limit: 1, per: '1h' },
  },
  breakers: Object.fromEntries(
    // `payments` fails for all, and `mail` for the first client only.
    ['payments', 'mail'].map((name) => [
      name,
      { window: '1s', minCalls: 4, openFor: `${OPEN_MS}ms`, probes: PROBES, probeTimeout: `${PROBE_TIMEOUT_MS}ms` },
    ]),
  ),
};

export const STORM_FROM = 700;
export const STORM_UNTIL = 5000;
/** The last message that a fault delayed has arrived, and a dead node's lease has run out. */
export const CALM_FROM = 9000;
/** Also when `payments` recovers. */
export const CALM_UNTIL = 12_000;
export const END = 14_000;
