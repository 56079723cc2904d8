export const ONE_KEY = { limit: 1_000_000, per: '1s', burst: 1_000_000 };
export const BY_ADDRESS = { limit: 1000, per: '1m', mode: 'optimistic' } as const;
