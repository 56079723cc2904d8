/** The most keys of one kind, allowed or refused, that a report holds for a rule. */
export const SAMPLED_KEYS = 8;

/** The most keys whose own counts a report holds for a rule. */
export const COUNTED_KEYS = 512;
