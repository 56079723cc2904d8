import type { Ticket } from '../../core/fairness/ticket.js';
import { refundsOf } from '../../core/limits/step.js';
import type { ScheduleRequest } from '../../proto/gen/weir/v1/peer.js';
import { encodeTurns } from '../../wire/tickets.js';
import type { Peers } from '../cluster/peers.js';
import type { Scheduler } from './scheduler.js';
import { TicketSession, type TicketTurn } from './ticket-session.js';

/** A node pings far more often than this while it has tickets here. */
const SILENT_MS = 2000;

interface Sender {
  readonly epoch: number;
  readonly session: TicketSession;
  heardAt: number;
}

/** The tickets that other nodes have put in this node's lines. */
export class RemoteTickets {
  private readonly senders = new Map<string, Sender>();

  constructor(
    private readonly scheduler: Scheduler,
    private readonly peers: Peers,
  ) {}

  /** False if the sender's earlier tickets are not here, so that it must send them all again. */
  take({ node, epoch, sequence, tickets }: ScheduleRequest, read: readonly (Ticket | undefined)[]): boolean {
    if (sequence === 0 && epoch > (this.senders.get(node)?.epoch ?? 0)) this.open(node, epoch);
    const sender = this.senders.get(node);
    if (sender?.epoch !== epoch) return false;
    sender.heardAt = this.scheduler.clock.now();
    sender.session.take(tickets!, read);
    return true;
  }

  sweep(now: number): void {
    for (const [node, sender] of this.senders) if (now - sender.heardAt > SILENT_MS) this.drop(node, sender);
  }

  private open(node: string, epoch: number): void {
    const { scheduler } = this;
    const previous = this.senders.get(node);
    if (previous) this.drop(node, previous);
    const send = (turns: TicketTurn[]): void => void this.deliver(node, sender, turns);
    const session = new TicketSession((ticket, answer) => scheduler.submit(ticket, answer), send, scheduler.clock);
    const sender: Sender = { epoch, session, heardAt: 0 };
    this.senders.set(node, sender);
  }

  /** Turns that may have arrived stay charged. Those that are known to be unused are given back. */
  private async deliver(node: string, sender: Sender, turns: readonly TicketTurn[]): Promise<void> {
    const giveBack = (ids: readonly number[]): void => {
      const unused = new Set(ids);
      const refunds = turns.flatMap(({ id, ticket, verdicts }) =>
        verdicts && unused.has(id) ? refundsOf(ticket!.steps, verdicts) : [],
      );
      if (refunds.length > 0) this.scheduler.store.apply(refunds).catch(() => {});
    };
    const peer = this.peers.get(node);
    if (peer?.connected) {
      const asking = peer.schedule({ turns: encodeTurns(turns) }, (late) => giveBack(late?.unwanted ?? []));
      const answer = await asking.catch(() => undefined);
      if (answer) return giveBack(answer.unwanted);
    } else {
      giveBack(turns.map(({ id }) => id));
    }
    this.drop(node, sender);
  }

  private drop(node: string, sender: Sender): void {
    if (this.senders.get(node) === sender) this.senders.delete(node);
    sender.session.close();
  }
}
