import type { Ticket } from '../../core/fairness/ticket.js';
import { forEachCharge, type Verdict } from '../../core/limits/step.js';
import type { Tickets as Message, Turns } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { decodeTurns, encodeTickets, nextTicketId, type TicketChannel, TicketOutbox } from '../../wire/tickets.js';
import type { Upstream } from '../connection/upstream.js';
import type { SettlementQueue } from './settlement-queue.js';

/** Waiters send nothing, so without a ping a node that hangs would go unnoticed. */
const PING_MS = 250;
/** A turn that crosses its ticket's cancellation comes within this many pings. */
const PINGS_FOR_LATE_TURNS = 8;
const CLEAR: Message = { ...encodeTickets([]), clear: true };

/** `declined`: the cluster has no line for it just now. `lost`: its stream has gone, and another may serve. */
export type Outcome = Verdict[] | 'declined' | 'lost';

/** The tickets that this client has in the lines of the fleet. */
export class Tickets {
  private readonly open = new Map<number, { readonly ticket: Ticket; done(outcome: Outcome): void }>();
  /** Those given up lately, the newer ones first. */
  private abandoned: [Map<number, Ticket>, Map<number, Ticket>] = [new Map(), new Map()];
  private route: { readonly channel: TicketChannel; readonly outbox: TicketOutbox } | undefined;
  private lastId = 0;
  private pings = 0;
  /** Since the last tick. Any message serves as a ping. */
  private hasSent = false;
  private timer: Timer | undefined;

  constructor(
    private readonly upstream: Upstream,
    private readonly settling: SettlementQueue,
    private readonly clock: Clock,
  ) {}

  get usable(): boolean {
    return this.upstream.tickets !== undefined;
  }

  /** Only while `usable`. Gives an id for `cancel`. */
  issue(ticket: Ticket, done: (outcome: Outcome) => void): number {
    this.follow();
    if (this.route === undefined) {
      const channel = this.upstream.tickets!;
      const outbox: TicketOutbox = new TicketOutbox(this.clock, async (message) => {
        if (this.route?.outbox === outbox) await this.send(message);
      });
      this.route = { channel, outbox };
    }
    this.lastId = nextTicketId(this.lastId);
    this.open.set(this.lastId, { ticket, done });
    this.route.outbox.add(this.lastId, ticket);
    this.timer ??= this.clock.every(PING_MS, () => this.tick());
    return this.lastId;
  }

  cancel(id: number): void {
    const entry = this.open.get(id);
    if (entry === undefined) return;
    this.open.delete(id);
    this.abandoned[0].set(id, entry.ticket);
    this.route?.outbox.add(id);
  }

  /** Call with each push, since any may be the first of a new stream. */
  follow(turns?: Turns): void {
    for (const { id, verdicts } of turns ? decodeTurns(turns) : []) {
      const entry = this.open.get(id);
      this.open.delete(id);
      if (entry) entry.done(verdicts ?? 'declined');
      else if (verdicts) this.giveBack(id, verdicts);
    }
    if (this.route && this.route.channel !== this.upstream.tickets) this.abandon('lost');
  }

  /** Resolves once no turn can come any more, and those that came too late are given back. */
  async close(): Promise<void> {
    if (this.timer === undefined) return;
    this.timer.cancel();
    await this.abandon('declined');
    this.settling.close();
  }

  private async send(message: Message): Promise<void> {
    const { route } = this;
    this.hasSent = true;
    await route?.channel.send(message).catch(() => {
      if (this.route === route) this.abandon(route.channel === this.upstream.tickets ? 'declined' : 'lost');
    });
  }

  private abandon(outcome: Outcome): Promise<unknown> | undefined {
    const cleared = this.route?.channel.send(CLEAR).catch(() => {});
    const open = [...this.open];
    this.route = undefined;
    this.open.clear();
    for (const [id, { ticket }] of open) this.abandoned[0].set(id, ticket);
    for (const [, { done }] of open) done(outcome);
    return cleared;
  }

  private giveBack(id: number, verdicts: readonly Verdict[]): void {
    const ticket = this.abandoned[0].get(id) ?? this.abandoned[1].get(id);
    forEachCharge(ticket?.steps ?? [], verdicts, ({ limit, key, flow }, charged, { at, degraded }) => {
      // Redis may not have this charge yet, and a refund there would free another call's token.
      if (degraded && !limit.concurrent) return;
      this.settling.add({
        rule: limit.rule,
        key,
        terms: limit.terms,
        ...flow,
        charged,
        chargedAt: at,
        cost: 0,
        id: '',
        renew: false,
      });
    });
  }

  private tick(): void {
    this.follow();
    if (this.open.size > 0 && this.upstream.remote && !this.hasSent) this.send(encodeTickets([]));
    this.hasSent = false;
    if (++this.pings % PINGS_FOR_LATE_TURNS !== 0) return;
    this.abandoned = [new Map(), this.abandoned[0]];
    if (this.open.size + this.abandoned[1].size > 0) return;
    this.timer?.cancel();
    this.timer = undefined;
  }
}
