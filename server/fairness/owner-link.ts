import type { Ticket } from '../../core/fairness/ticket.js';
import type { Tickets } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { encodeTickets, TicketOutbox } from '../../wire/tickets.js';
import type { Peer } from '../cluster/peers.js';

/**
 * This node's tickets at one other node. If any message fails, or the owner has forgotten them, they are all taken as
 * lost, and a new epoch tells the owner to drop any that it still has.
 */
export class OwnerLink {
  /** It did not answer the last message, or is too old to have lines. */
  away = false;
  private sequence = 0;
  /** `sequence` as it was after the last `ping`. */
  private pingedAt = 0;
  private epoch: number;
  private outbox: TicketOutbox;

  /** `nextEpoch` gives a greater number each time. */
  constructor(
    private readonly peer: Peer,
    private readonly node: string,
    private readonly clock: Clock,
    private readonly nextEpoch: () => number,
    private readonly onLost: () => void,
  ) {
    this.epoch = nextEpoch();
    this.outbox = this.newOutbox();
  }

  /** With no ticket, it cancels the one with that id. */
  send(id: number, ticket?: Ticket): void {
    this.outbox.add(id, ticket);
  }

  /** Keeps the tickets alive at the owner, and finds out whether it is. Any other message does that too. */
  ping(): void {
    if (this.sequence === this.pingedAt) this.post(encodeTickets([]), this.epoch);
    this.pingedAt = this.sequence;
  }

  private newOutbox(): TicketOutbox {
    const { epoch } = this;
    return new TicketOutbox(this.clock, (tickets) => this.post(tickets, epoch));
  }

  private async post(tickets: Tickets, epoch: number): Promise<void> {
    if (epoch !== this.epoch) return;
    const { node } = this;
    const answer = await this.peer.schedule({ node, epoch, sequence: this.sequence++, tickets }).catch(() => undefined);
    if (epoch !== this.epoch) return;
    this.away = answer === undefined;
    if (answer?.lost === false) return;
    this.epoch = this.nextEpoch();
    this.sequence = 0;
    this.outbox = this.newOutbox();
    this.onLost();
  }
}
