import type { Place, Tenant } from '../../core/fairness/line.js';
import type { Ticket } from '../../core/fairness/ticket.js';
import { needOf } from '../../core/fairness/waits.js';
import { PEEK, type Step, step, type Verdict } from '../../core/limits/step.js';
import type { Timer } from '../../runtime/clock.js';

/** Gets the verdicts on a ticket's steps, or nothing if the ticket is declined and was not charged. */
export type Answer = (verdicts: Verdict[] | undefined) => void;

/** A ticket, as the scheduler of its key holds it. */
export class Call implements Place {
  /** Set once the call is registered with the line. */
  tenant!: Tenant;
  readonly cost: number = 0;
  readonly need: number;
  position = 0;
  before: this | undefined = undefined;
  after: this | undefined = undefined;
  /** It is in the line. */
  queued = false;
  /** When it first was the next to be served. */
  firstAt = Number.POSITIVE_INFINITY;
  cancelled = false;
  timer: Timer | undefined = undefined;
  /** Set once a waiter is to be refused: the least time that it would still have had to wait. */
  shortByMs: number | undefined = undefined;

  constructor(
    readonly ticket: Ticket,
    readonly tenantName: string,
    readonly until: number,
    readonly answer: Answer,
  ) {
    const own = this.step;
    for (const { limit, key, cost } of ticket.steps) {
      if (key === own.key && limit.rule === own.limit.rule) this.cost += cost;
    }
    this.need = needOf(own, this.cost);
  }

  /** The one whose key it is in line for. */
  get step(): Step {
    return this.ticket.steps[this.ticket.index]!;
  }

  get waits(): boolean {
    return this.ticket.waitMs > 0;
  }

  /** Its steps as peeks, for a refusal. Its own key is asked for `more` tokens, as far as it could ever hold them. */
  peeks(more: number): Step[] {
    const own = this.step;
    const extra = Math.max(0, Math.min(Math.ceil(more), own.limit.capacity - this.cost));
    return this.ticket.steps.map((s) =>
      step(s.limit, s.key, PEEK, s === own ? s.cost + extra : s.cost, s.maxDelayMs, s.joined),
    );
  }
}
