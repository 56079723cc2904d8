import type { Ticket } from '../../core/fairness/ticket.js';
import { MAX_BATCH } from '../../core/input.js';
import { counterId, forEachCharge, type Step, undoing, type Verdict } from '../../core/limits/step.js';
import type { Turns } from '../../proto/gen/weir/v1/limiter.js';
import { Settlement } from '../../proto/gen/weir/v1/limiter.js';
import type { Adjustment, ScheduleResponse } from '../../proto/gen/weir/v1/peer.js';
import type { Timer } from '../../runtime/clock.js';
import { decodeTurns, encodeTickets, nextTicketId } from '../../wire/tickets.js';
import type { Peer, Peers } from '../cluster/peers.js';
import type { ClusterView } from '../cluster/view.js';
import type { Answer } from './call.js';
import { type OwnerAnswers, OwnerCalls } from './owner-calls.js';
import { OwnerLink } from './owner-link.js';
import type { Scheduler } from './scheduler.js';

/** How often an owner that holds this node's tickets is asked whether it still does. */
const PING_MS = 100;

/** This node's waiters for one key, and the node that has them in line. */
interface Route {
  readonly id: string;
  readonly waiters: Set<Waiter>;
  /** Undefined for this node. */
  link: OwnerLink | undefined;
}

interface Waiter {
  readonly ticket: Ticket;
  readonly until: number;
  readonly answer: Answer;
  /** Takes it out of the line that it is in. */
  withdraw: () => void;
}

function keyOf({ steps, index }: Ticket): string {
  return counterId(steps[index]!.limit.rule, steps[index]!.key);
}

/** Takes tickets to the owners of their keys. While an owner is away, this node runs a line of its own for the key. */
export class Router {
  private readonly routes = new Map<string, Route>();
  private readonly links = new Map<Peer, OwnerLink>();
  private readonly calls = new WeakMap<Peer, OwnerCalls>();
  /** The answers of waiters that are at other nodes, by the ids that those know them by. */
  private readonly remote = new Map<number, Answer>();
  private lastId = 0;
  private epochs = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly peers: Peers,
    private readonly scheduler: Scheduler,
  ) {}

  /** Gives the function that cancels the wait. */
  wait(ticket: Ticket, answer: Answer): () => void {
    const id = keyOf(ticket);
    const route = this.routes.get(id) ?? { id, waiters: new Set(), link: this.usableLink(id) };
    this.routes.set(id, route);
    const leave = (): void => {
      if (route.waiters.delete(waiter) && route.waiters.size === 0) this.routes.delete(id);
    };
    const answerOnce: Answer = (verdicts) => {
      leave();
      answer(verdicts);
    };
    const waiter: Waiter = { ticket, until: this.now() + ticket.waitMs, answer: answerOnce, withdraw: leave };
    route.waiters.add(waiter);
    this.place(waiter, route.link, ticket);
    this.timer ??= this.view.localClock.every(PING_MS, () => this.tick());
    return () => {
      if (route.waiters.has(waiter)) waiter.withdraw();
      leave();
    };
  }

  /** For calls that do not wait. One that gets no verdicts was not charged. */
  async decide(tickets: readonly Ticket[]): Promise<(Verdict[] | undefined)[]> {
    const answers = new Array<Verdict[] | undefined>(tickets.length);
    const byOwner = groupBy(tickets.keys(), (i) => this.peers.ownerOf(keyOf(tickets[i]!)));
    const asking = [...byOwner].map(async ([owner, indexes]) => {
      const own = indexes.map((i) => tickets[i]!);
      const verdicts = (owner && (await this.callsTo(owner).decide(own))) ?? (await this.decideHere(own));
      for (const [k, i] of indexes.entries()) answers[i] = verdicts[k];
    });
    await Promise.all(asking);
    return answers;
  }

  decideHere(tickets: readonly (Ticket | undefined)[]): Promise<(Verdict[] | undefined)[]> {
    return Promise.all(
      tickets.map(
        (ticket) => ticket && new Promise<Verdict[] | undefined>((done) => this.scheduler.submit(ticket, done)),
      ),
    );
  }

  /** If this message is lost, shares are a little off, and a waiter is delayed until its line next polls. */
  adjust(adjustments: readonly Adjustment[]): void {
    for (const [owner, own] of groupBy(adjustments, ({ rule, key }) => this.peers.ownerOf(counterId(rule, key)))) {
      // This node may be standing in for the owner.
      for (const adjustment of own) this.scheduler.adjust(adjustment);
      owner?.schedule({ adjustments: own }).catch(() => {});
    }
  }

  /** Takes an owner's answers. Gives the ids of those that nobody waits for any more. */
  hear(turns: Turns): number[] {
    return decodeTurns(turns).flatMap(({ id, verdicts }) => {
      const answer = this.remote.get(id);
      this.remote.delete(id);
      answer?.(verdicts);
      return answer ? [] : [id];
    });
  }

  close(): void {
    this.timer?.cancel();
  }

  private now(): number {
    return this.view.localClock.now();
  }

  private callsTo(owner: Peer): OwnerCalls {
    if (!this.calls.has(owner)) this.calls.set(owner, new OwnerCalls((tickets) => this.decideAt(owner, tickets)));
    return this.calls.get(owner)!;
  }

  /** Undefined if the owner does not answer in time. What it charges after that is given back. */
  private async decideAt(owner: Peer, tickets: Ticket[]): Promise<OwnerAnswers> {
    const read = (answer?: ScheduleResponse): OwnerAnswers =>
      answer?.calls && decodeTurns(answer.calls).map(({ verdicts }) => verdicts);
    const undo = (answer?: ScheduleResponse): void => {
      const sentAt = this.view.clock.now();
      const refunds: Settlement[] = [];
      const inRedis: Step[] = [];
      for (const [i, verdicts] of read(answer)?.entries() ?? []) {
        forEachCharge(verdicts ? tickets[i]!.steps : [], verdicts ?? [], (s, charged, v) => {
          const { rule, terms, concurrent } = s.limit;
          const ageMs = Math.max(0, sentAt - v.at);
          if (!v.degraded || concurrent) inRedis.push(undoing(s, v));
          else refunds.push(Settlement.fromPartial({ rule, key: s.key, terms, charged, ageMs }));
        });
      }
      if (inRedis.length > 0) this.scheduler.store.apply(inRedis).catch(() => {});
      // Only the owner has what it charged without Redis. A refund from here would free another call's token.
      while (refunds.length > 0) owner.schedule({ refunds: refunds.splice(0, MAX_BATCH), sentAt }).catch(() => {});
    };
    const request = { calls: encodeTickets(tickets, [...tickets.keys()]), sentAt: this.view.clock.now() };
    return owner.schedule(request, undo).then(read, () => undefined);
  }

  private place(waiter: Waiter, link: OwnerLink | undefined, ticket: Ticket): void {
    if (link === undefined) {
      waiter.withdraw = this.scheduler.submit(ticket, waiter.answer);
      return;
    }
    // A new id each time, so that a late turn from where it was before is not taken.
    this.lastId = nextTicketId(this.lastId);
    const id = this.lastId;
    this.remote.set(id, waiter.answer);
    link.send(id, ticket);
    waiter.withdraw = (): void => {
      this.remote.delete(id);
      link.send(id);
    };
  }

  private linkTo(id: string): OwnerLink | undefined {
    const owner = this.peers.ownerOf(id);
    if (owner === undefined || this.links.has(owner)) return owner && this.links.get(owner);
    const link: OwnerLink = new OwnerLink(
      owner,
      this.view.id,
      this.view.localClock,
      () => ++this.epochs,
      () => this.reroute(link),
    );
    this.links.set(owner, link);
    return link;
  }

  private usableLink(id: string): OwnerLink | undefined {
    const link = this.linkTo(id);
    return link?.away ? undefined : link;
  }

  /** Moves the waiters that are not at their key's owner, or that were at `lost`. */
  private reroute(lost?: OwnerLink): void {
    for (const route of this.routes.values()) {
      const link = this.usableLink(route.id);
      if (link === route.link && (lost === undefined || lost !== link)) continue;
      route.link = link;
      for (const waiter of [...route.waiters]) {
        waiter.withdraw();
        this.place(waiter, link, { ...waiter.ticket, waitMs: Math.max(1, waiter.until - this.now()) });
      }
    }
  }

  private tick(): void {
    this.reroute();
    const inUse = new Set([...this.routes.keys()].map((id) => this.linkTo(id)));
    for (const [peer, link] of this.links) {
      if (inUse.has(link)) link.ping();
      else this.links.delete(peer);
    }
    if (this.routes.size > 0) return;
    this.timer?.cancel();
    this.timer = undefined;
  }
}

function groupBy<Item, Key>(items: Iterable<Item>, keyFor: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyFor(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
