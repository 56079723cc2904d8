import type { Ticket } from '../../core/fairness/ticket.js';
import type { Tickets } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Turn } from '../../wire/tickets.js';
import type { Answer } from './call.js';

const MAX_TURNS = 1024;

/** Puts a ticket in line, and gives the function that takes it out. It may answer at once. */
export type Submit = (ticket: Ticket, answer: Answer) => () => void;

export interface TicketTurn extends Turn {
  readonly ticket: Ticket | undefined;
}

/** The tickets that one client, or one other node, has in line. */
export class TicketSession {
  private readonly cancels = new Map<number, () => void>();
  private readonly turns: Outbox<TicketTurn>;

  constructor(
    private readonly submit: Submit,
    send: (turns: TicketTurn[]) => void,
    clock: Clock,
  ) {
    this.turns = new Outbox(clock, send, MAX_TURNS);
  }

  /** `tickets` are those of the message, read. One that is undefined is declined. */
  take({ ids, cancelled, clear }: Tickets, tickets: readonly (Ticket | undefined)[]): void {
    if (clear) this.close();
    for (const [i, ticket] of tickets.entries()) {
      const id = ids[i]!;
      let answered = false;
      const answer: Answer = (verdicts) => {
        answered = true;
        this.cancels.delete(id);
        this.turns.add({ id, ticket, verdicts }, true);
      };
      this.cancel(id);
      const cancel = ticket ? this.submit(ticket, answer) : void answer(undefined);
      if (cancel && !answered) this.cancels.set(id, cancel);
    }
    for (const id of cancelled) this.cancel(id);
  }

  /** Takes every ticket out of line. The turns that have come are sent first. */
  close(): void {
    this.turns.flush();
    for (const id of this.cancels.keys()) this.cancel(id);
  }

  private cancel(id: number): void {
    this.cancels.get(id)?.();
    this.cancels.delete(id);
  }
}
