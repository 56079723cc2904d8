import type { Ticket } from '../../core/fairness/ticket.js';
import { MAX_BATCH } from '../../core/input.js';
import type { Verdict } from '../../core/limits/step.js';

/** Undefined if the owner did not answer. */
export type OwnerAnswers = (Verdict[] | undefined)[] | undefined;

interface Part {
  readonly tickets: readonly Ticket[];
  readonly done: (answers: OwnerAnswers) => void;
}

/**
 * Sends one owner the calls that do not wait. While a message is unanswered the next goes on filling. A message costs
 * far more than a call, so one for each would keep busy nodes from ever catching up.
 */
export class OwnerCalls {
  private parts: Part[] = [];
  private steps = 0;
  private unanswered = 0;

  /** `send` never rejects. */
  constructor(private readonly send: (tickets: Ticket[]) => Promise<OwnerAnswers>) {}

  decide(tickets: readonly Ticket[]): Promise<OwnerAnswers> {
    const steps = tickets.reduce((sum, ticket) => sum + ticket.steps.length, 0);
    if (this.steps + steps > MAX_BATCH) this.flush();
    return new Promise((done) => {
      this.parts.push({ tickets, done });
      this.steps += steps;
      if (this.unanswered === 0) this.flush();
    });
  }

  private async flush(): Promise<void> {
    const { parts } = this;
    if (parts.length === 0) return;
    [this.parts, this.steps] = [[], 0];
    this.unanswered++;
    const answers = await this.send(parts.flatMap(({ tickets }) => tickets));
    this.unanswered--;
    for (const { tickets, done } of parts) done(answers?.splice(0, tickets.length));
    if (this.unanswered === 0) this.flush();
  }
}
