import { hasLines, type Ticket } from '../../core/fairness/ticket.js';
import { checkAmount, checkLength, invalid, MAX_BATCH, MAX_WAIT_MS } from '../../core/input.js';
import { CHARGE, requestEnd } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import type { Tickets } from '../../proto/gen/weir/v1/limiter.js';
import { readBatch } from './batch-input.js';

/** Throws if the message is malformed. A ticket is undefined if its rule is unknown here, or its key can have no line. */
export function readTickets(message: Tickets, rules: Rules): (Ticket | undefined)[] {
  const { batch, ids, indexes, waitMs, withinBurst, cancelled } = message;
  checkLength(cancelled.length, 'cancelled tickets', MAX_BATCH);
  const { steps = [], unknown = [] } = batch ? readBatch(batch, 'client', (rule) => rules.limits.get(rule)) : {};
  const requests = steps.filter((s) => !s.joined).length + unknown.length;
  if ([ids, indexes, waitMs].some(({ length }) => length !== requests)) {
    throw invalid('tickets need an id, an index and a wait for each request of their batch');
  }
  // Places in the batch, and in `steps`, which lacks the unknown requests.
  let [place, start, skipped] = [0, 0, 0];
  return indexes.map((index, i) => {
    checkAmount(waitMs[i]!, 'waitMs', MAX_WAIT_MS);
    if (unknown[skipped]?.[0] === place) {
      place = unknown[skipped++]![1];
      return undefined;
    }
    const request = steps.slice(start, requestEnd(steps, start));
    start += request.length;
    place += request.length;
    const own = request[index];
    if (own?.operation !== CHARGE) throw invalid("a ticket's index must be that of a charge in its request");
    return hasLines(own.limit)
      ? { steps: request, index, waitMs: waitMs[i]!, withinBurst: withinBurst[i] ?? false }
      : undefined;
  });
}
