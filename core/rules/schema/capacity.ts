import { z } from 'zod';
import type { AdaptiveSpec, BulkheadSpec, CapacitySpec } from '../../adaptive/spec.js';
import { count, duration, fields, flag } from './fields.js';
import { priorityOrder } from './priorities.js';

const MAX_CALLS = 1_000_000;

const bulkhead: z.ZodType<BulkheadSpec> = fields({
  concurrency: count(1, MAX_CALLS).describe('The most calls in flight from one client.').optional(),
  queue: count(0, MAX_CALLS).describe('The most calls that wait for a slot. By default 0.').optional(),
  maxWait: duration().describe('The longest wait in the queue. By default 1s.').optional(),
  priorities: priorityOrder()
    .describe("Names, the highest first. By default those of the breaker's `limit` or `concurrency` rule.")
    .optional(),
}).refine((spec) => spec.maxWait === undefined || spec.queue !== undefined, {
  path: ['maxWait'],
  error: 'needs queue, the number of calls that may wait',
});

const range: z.ZodType<AdaptiveSpec> = fields({
  min: count(1, MAX_CALLS).describe('The limit never falls below this. By default 1.').optional(),
  max: count(1, MAX_CALLS).describe('The limit never rises above this. By default there is no bound.').optional(),
}).refine(({ min = 1, max = MAX_CALLS }) => min <= max, { path: ['min'], error: 'is above max' });

export const capacityFields = {
  bulkhead: bulkhead.describe("Caps each client's calls in flight to the dependency.").optional(),
  adaptive: z
    .union([flag(), range], { error: 'must be true, false or a mapping with whole numbers min and max' })
    .describe("Sets the cap on calls in flight from the dependency's latency and throughput.")
    .optional(),
};

/** For a refinement of the mapping that holds `capacityFields`. */
export function checkCapacity({ bulkhead, adaptive }: CapacitySpec, context: z.RefinementCtx): void {
  if (bulkhead === undefined || bulkhead.concurrency !== undefined || adaptive) return;
  const message = 'is missing; give the most calls in flight, or set adaptive: true';
  context.addIssue({ code: 'custom', path: ['bulkhead', 'concurrency'], message });
}
