import { duration } from './fields.js';

/** The fields of a breaker that say what `protect` does around it. */
export const aroundFields = {
  timeout: duration().describe('Aborts a call that takes longer, and counts it as a failure.').optional(),
};
