import { z } from 'zod';
import { MAX_WAIT_MS } from '../../input.js';
import { compileLimit } from '../../limits/limit.js';
import { parseDuration } from '../../text/duration.js';
import type { RulesDocument } from '../rules.js';
import { choice, count, duration, type Fault, fields, percent, ruleName } from './fields.js';

const nameOfRule = z.string({ error: 'must be the name of a rule under limits' }).pipe(ruleName);

const withinADay = duration().refine((text) => !(parseDuration(text) > MAX_WAIT_MS), 'must be at most 24h');

const retry = fields({
  attempts: count(1, 100).describe('The most tries at one call, with the first. By default 3.').optional(),
  backoff: duration()
    .describe('The longest wait before the first retry; it then doubles. By default 100ms.')
    .optional(),
  maxBackoff: duration().describe('No wait is longer. By default 10s.').optional(),
  budget: percent().describe('The most retries, as a part of the recent calls. By default 20%.').optional(),
}).refine(({ backoff, maxBackoff }) => !(backoff && maxBackoff && parseDuration(maxBackoff) < parseDuration(backoff)), {
  path: ['maxBackoff'],
  error: 'is shorter than backoff',
});

const lastGood = fields({
  maxAge: duration().describe('An older result is not served. By default 5m.').optional(),
  maxEntries: count(1, 100_000).describe('The most results that one process keeps. By default 1000.').optional(),
});

/** The fields of a breaker that say what `protect` does around it. */
export const protectionFields = {
  limit: nameOfRule.describe('A rate limit under `limits` that each attempt is charged to.').optional(),
  concurrency: nameOfRule.describe('A concurrency rule under `limits` that each attempt holds a permit of.').optional(),
  maxWait: withinADay
    .describe('How long an attempt may wait for its `limit`. By default it is refused at once.')
    .optional(),
  maxPause: withinADay
    .describe("Lets the dependency's Retry-After pause the key of `limit`, for up to this long.")
    .optional(),
  timeout: duration().describe('Aborts a call that takes longer, and counts it as a failure.').optional(),
  retry: retry.describe('Tries a failed call again.').optional(),
  lastGood: lastGood.describe('Bounds the results that are kept for fallbacks.').optional(),
  balance: choice(['round-robin', 'consistent-hash'])
    .describe('How an instance is chosen. By default by hash if the call has a hashKey, and otherwise in turn.')
    .optional(),
};

/** Finds each breaker that names a rule which is missing, or of the wrong kind. */
export function checkNamedRules({ limits = {}, breakers = {} }: RulesDocument, fault: Fault): void {
  for (const [name, spec] of Object.entries(breakers)) {
    for (const field of ['limit', 'concurrency'] as const) {
      const rule = spec[field];
      if (rule === undefined) continue;
      const path = ['breakers', name, field];
      if (!Object.hasOwn(limits, rule)) fault(path, `names ${rule}, which is not a rule under limits`);
      else if (compileLimit(rule, limits[rule]!).concurrent !== (field === 'concurrency')) {
        const [kind, rightField] = field === 'limit' ? ['concurrency', 'concurrency'] : ['a rate', 'limit'];
        fault(path, `names ${rule}, which limits ${kind}; name it in the field ${rightField}`);
      }
    }
  }
}
