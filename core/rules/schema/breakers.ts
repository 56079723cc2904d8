import { z } from 'zod';
import { callsIn, DEFAULT_OPEN_FOR } from '../../breakers/rule.js';
import { parseDuration } from '../../text/duration.js';
import type { ProtectionSpec } from '../rules.js';
import { capacityFields, checkCapacity } from './capacity.js';
import { count, duration, fields, percent } from './fields.js';
import { protectionFields } from './protection.js';

const MAX_WINDOW_CALLS = 10_000;
const MAX_PROBES = 1000;
const CALLS = /^(?:last +)?(\d+(?:[,_]\d{3})?) *(?:calls?|requests?)$/i;

const window: z.ZodType<string> = z.preprocess(
  (value) =>
    typeof value === 'string' ? value.trim().replace(CALLS, (_, n) => `${n.replace(/\D/g, '')} calls`) : value,
  z.union([z.string().regex(/^([1-9]\d{0,3}|10000) calls$/), duration()], {
    error: `must be a duration with its unit, such as 10s, or up to ${MAX_WINDOW_CALLS} calls, such as "100 calls"`,
  }),
);

export const breakerSchema: z.ZodType<ProtectionSpec> = fields({
  failureRate: percent().describe('Opens when this part of the calls fail. 50% if no trip rule is given.').optional(),
  slowCallRate: percent().describe('Opens when this part of the calls take `slowCall` or longer.').optional(),
  slowCall: duration().describe('A call that takes this long is slow.').optional(),
  failures: count(1).describe('Opens at this many failures in the window.').optional(),
  consecutiveFailures: count(1, 1000).describe('Opens at this many failures in a row.').optional(),
  window: window.describe('A duration, or the last N calls, as "100 calls". By default 10s.').optional(),
  minCalls: count(1).describe('The fewest calls that a rate is judged on. By default 20.').optional(),
  openFor: duration().describe('The time from opening to the first probe. By default 30s.').optional(),
  maxOpenFor: duration().describe('The open time doubles after each failed recovery, up to this.').optional(),
  probes: count(1, MAX_PROBES).describe('Trial calls in one recovery, for the whole fleet. By default 1.').optional(),
  probeSuccessRate: percent().describe('The part of the probes that must succeed. By default 100%.').optional(),
  probeTimeout: duration().describe('A probe with no result by then is replaced. By default 10s.').optional(),
  rampUp: duration().describe('After a recovery, traffic grows from 10% to all of it in this time.').optional(),
  ...protectionFields,
  ...capacityFields,
}).superRefine((spec, context) => {
  checkCapacity(spec, context);
  const fault = (field: string, message: string): void => context.addIssue({ code: 'custom', path: [field], message });
  if (spec.slowCallRate && !spec.slowCall) fault('slowCallRate', 'needs slowCall, the time that makes a call slow');
  if (spec.slowCall && !spec.slowCallRate)
    fault('slowCall', 'needs slowCallRate, the part of the calls that may be slow');
  if (spec.maxOpenFor && parseDuration(spec.maxOpenFor) < parseDuration(spec.openFor ?? DEFAULT_OPEN_FOR)) {
    fault('maxOpenFor', `is shorter than openFor (${spec.openFor ?? DEFAULT_OPEN_FOR})`);
  }
  for (const field of ['maxWait', 'maxPause'] as const) {
    if (spec[field] && !spec.limit) fault(field, 'needs limit, the name of a rate limit under limits');
  }
  const calls = callsIn(spec.window) ?? Number.POSITIVE_INFINITY;
  for (const field of ['minCalls', 'failures'] as const) {
    if ((spec[field] ?? 0) > calls) fault(field, `can never be reached in a window of ${calls} calls`);
  }
});
