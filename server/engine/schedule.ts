import { stackless } from '../../core/error.js';
import { checkAmount, checkCount, checkLength, MAX_BATCH } from '../../core/input.js';
import type { ScheduleRequest, ScheduleResponse } from '../../proto/gen/weir/v1/peer.js';
import { encodeTurns } from '../../wire/tickets.js';
import type { Engine } from './engine.js';
import { settle } from './settle.js';
import { readTickets } from './ticket-input.js';

/** By this age the sender has long since decided the calls without this node, and no longer listens for its answer. */
const STALE_MS = 500;

/** Does what another node asks of this one's lines, and takes the turns of this one's waiters. */
export async function answerSchedule({ view, fairness }: Engine, request: ScheduleRequest): Promise<ScheduleResponse> {
  const { tickets, calls, turns, adjustments, contended, refunds, sentAt } = request;
  checkLength(adjustments.length, 'adjustments', MAX_BATCH);
  checkLength(refunds.length, 'refunds', MAX_BATCH);
  checkLength(contended.length, 'contended keys', MAX_BATCH);
  for (const adjustment of adjustments) {
    for (const name of ['charged', 'cost'] as const) checkCount(adjustment[name], name);
    for (const name of ['chargedAt', 'renewedAt'] as const) checkAmount(adjustment[name], name);
  }
  const [waiters, callers] = [tickets, calls].map((message) => message && readTickets(message, view.rules));
  if (callers && view.clock.now() - sentAt > STALE_MS) throw stackless('late', 'these calls were sent too long ago');

  for (const id of contended) fairness.hear(id);
  for (const adjustment of adjustments) fairness.scheduler.adjust(adjustment);
  const lost = waiters !== undefined && !fairness.remote.take(request, waiters);
  const unwanted = turns ? fairness.router.hear(turns) : [];
  const transitMs = Math.max(0, view.clock.now() - sentAt);
  const aged = refunds.map((refund) => ({ ...refund, ageMs: (refund.ageMs ?? 0) + transitMs }));
  if (aged.length > 0) await Promise.all(aged.map((refund) => settle(refund, view, fairness.scheduler.store)));
  const answers = callers && (await fairness.router.decideHere(callers));
  return { lost, unwanted, calls: answers && encodeTurns(answers.map((verdicts, id) => ({ id, verdicts }))) };
}
