// Tickets and their turns, as they travel from a client to its node and from a node to a key's owner.
import type { Ticket } from '../core/fairness/ticket.js';
import type { Verdict } from '../core/limits/step.js';
import type { Tickets, Turns } from '../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../runtime/clock.js';
import { decodeVerdicts, encodeBatch, encodeVerdicts } from './columns.js';

/** A message with this many steps is full. It then fits gRPC's 4 MiB, however long its keys. */
const FULL_STEPS = 256;

/** The connection to one node's lines. The tickets sent on it are lost once another takes its place. */
export interface TicketChannel {
  send(tickets: Tickets): Promise<unknown>;
}

export interface Turn {
  readonly id: number;
  /** Undefined if the ticket was declined. */
  readonly verdicts: Verdict[] | undefined;
}

export function encodeTickets(tickets: readonly Ticket[], ids: number[] = [], cancelled: number[] = []): Tickets {
  return {
    batch: encodeBatch(tickets.flatMap((ticket) => ticket.steps)),
    ids,
    indexes: tickets.map((ticket) => ticket.index),
    waitMs: tickets.map((ticket) => ticket.waitMs),
    withinBurst: tickets.map((ticket) => ticket.withinBurst),
    cancelled,
    clear: false,
  };
}

export function encodeTurns(turns: readonly Turn[]): Turns {
  return {
    ids: turns.map(({ id }) => id),
    sizes: turns.map(({ verdicts }) => verdicts?.length ?? 0),
    verdicts: encodeVerdicts(turns.flatMap(({ verdicts }) => verdicts ?? [])),
  };
}

export function decodeTurns({ ids, sizes, verdicts }: Turns): Turn[] {
  const all = verdicts ? decodeVerdicts(verdicts) : [];
  let end = 0;
  return ids.map((id, i) => {
    const size = sizes[i] ?? 0;
    end += size;
    return { id, verdicts: size === 0 || end > all.length ? undefined : all.slice(end - size, end) };
  });
}

/**
 * Gathers tickets and cancellations into messages. While one is unanswered the next goes on filling, so a busy line
 * sends few large messages, which cost far less than many small ones.
 */
export class TicketOutbox {
  private items: { id: number; ticket: Ticket | undefined }[] = [];
  private steps = 0;
  private unanswered = 0;
  private scheduled = false;

  /** `send` never rejects. */
  constructor(
    private readonly clock: Clock,
    private readonly send: (message: Tickets) => Promise<unknown>,
  ) {}

  /** With no ticket, it cancels the one with that id. */
  add(id: number, ticket?: Ticket): void {
    this.items.push({ id, ticket });
    this.steps += ticket?.steps.length ?? 1;
    if (this.steps >= FULL_STEPS) this.flush();
    else this.schedule();
  }

  private schedule(): void {
    if (this.scheduled || this.unanswered > 0 || this.items.length === 0) return;
    this.scheduled = true;
    this.clock.afterTurn(() => {
      this.scheduled = false;
      this.flush();
    });
  }

  private async flush(): Promise<void> {
    const { items } = this;
    if (items.length === 0) return;
    [this.items, this.steps] = [[], 0];
    const added = items.filter(({ ticket }) => ticket);
    const cancelled = items.filter(({ ticket }) => !ticket).map(({ id }) => id);
    const ids = added.map(({ id }) => id);
    this.unanswered++;
    await this.send(
      encodeTickets(
        added.map(({ ticket }) => ticket!),
        ids,
        cancelled,
      ),
    );
    this.unanswered--;
    this.schedule();
  }
}

/** The next id after `last`. It is never 0, and stays a small integer. */
export function nextTicketId(last: number): number {
  return (last % 0x3fffffff) + 1;
}
