// The records in the frames of a counters file, format 1. Each starts with its kind, as a byte. A count is 32 bits,
// a number is a double, and a text is a count of bytes and then UTF-8.

/** How far to move all earlier times, as a number, and a `ClockStamp` as JSON text. */
export const CLOCK = 1;
/** Part of the entries of the next `ROW`: counts for its offset and its length, and that many numbers. */
export const BLOCK = 2;
/**
 * A counter: its id as text; bytes for its algorithm and its flags; counts for `head` and the length of the entries;
 * numbers for `used`, `at`, the mark (see `markOf`), `since`, its expiry and its worth.
 */
export const ROW = 3;
/** A flag of a row: its blocks change the entries that it had, and do not replace them. */
export const PATCH = 1;
/** A flag of a row: see `Counter.withinBurst`. */
export const WITHIN_BURST = 2;
/** The id of a counter that is gone, as text. */
export const DELETION = 4;
/** A rule's name as text, and its `TablePartition.overflow` as a number. */
export const OVERFLOW = 5;
