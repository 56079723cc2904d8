/** The position of a name is its number in stored counters and in Lua. Append only. */
export const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window', 'sliding-log'] as const;
export type Algorithm = (typeof ALGORITHMS)[number];
