// Rules, and one report that earns a ban and trips a breaker under them, each for five minutes.
export const rules = {
  breakers: { db: { failures: 1, openFor: '5m', maxOpenFor: '5m' } },
  limits: { login: { limit: 1, per: '1h' } },
  policies: {
    p: {
      trustedProxies: 'none' as const,
      limits: [{ rule: 'login', by: ['ip' as const], ban: { after: 2, within: '1m', for: '5m' } }],
    },
  },
};
export const db = { name: 'db', key: '' };
export const trouble = { strikes: [{ rule: 'login', key: 'k', count: 2 }], outcomes: [{ breaker: db, failures: 1 }] };
