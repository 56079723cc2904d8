import { ContendedKeys, MAX_CONTENDED_KEYS } from '../../core/fairness/contended-keys.js';
import { CONTENDED_MS, hasLines, type Ticket, takesTurns } from '../../core/fairness/ticket.js';
import type { CallTerms } from '../../core/limits/call-terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { counterId, requestEnd, type Step, type Store, type Verdict } from '../../core/limits/step.js';
import type { KeyId, Settlement, Turns } from '../../proto/gen/weir/v1/limiter.js';
import type { Adjustment } from '../../proto/gen/weir/v1/peer.js';
import type { Timer } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import { encodeTurns } from '../../wire/tickets.js';
import type { BanList } from '../bans/ban-list.js';
import type { Peers } from '../cluster/peers.js';
import type { ClusterView } from '../cluster/view.js';
import { ROOT } from '../config/envoy/names.js';
import { Headroom } from './headroom.js';
import { RemoteTickets } from './remote-tickets.js';
import { Router } from './router.js';
import { Scheduler } from './scheduler.js';
import { TicketSession } from './ticket-session.js';

/** A key whose calls name no tenant is contended once the store has refused it in this many batches, close together. */
const REFUSALS = 3;
/** There is nothing to share while the next tokens are further off than this. */
const SOON_MS = 60_000;
/** In one message to another node. */
const MOST_NEWS = 256;
const SWEEP_MS = CONTENDED_MS / 6;

/** A request that goes to a line, and where it starts in its batch. */
interface Lined {
  readonly start: number;
  readonly ticket: Ticket;
}

/** With its own step naming a tenant. */
function withTenant(ticket: Ticket, client: string): Ticket {
  const own = ticket.steps[ticket.index]!;
  if (own.flow?.tenant !== undefined) return ticket;
  const named = { ...own, flow: { tenant: client, priority: own.flow?.priority } };
  return { ...ticket, steps: ticket.steps.map((s) => (s === own ? named : s)) };
}

/** A node's part in sharing keys fairly: it knows which keys are contended, and sends their calls to their owners. */
export class Fairness {
  readonly scheduler: Scheduler;
  readonly router: Router;
  readonly remote: RemoteTickets;
  private readonly contended = new ContendedKeys();
  private readonly headroom = new Headroom();
  /** Keys that the store has lately refused: how often, and when last. */
  private readonly refused = new Map<string, { times: number; at: number; batch: unknown }>();
  private readonly adjustments: Outbox<Adjustment>;
  private readonly sweeper: Timer;

  /** `store` is the one that callers use. */
  constructor(
    private readonly view: ClusterView,
    store: Store,
    peers: Peers,
    bans: BanList,
  ) {
    const clock = view.localClock;
    const news = new Outbox<KeyId>(clock, (contended) => peers.scheduleAll({ contended }), MOST_NEWS);
    this.scheduler = new Scheduler(view, store, bans, (id) => {
      this.hear(id);
      if (view.members.size > 1) news.add(id, true);
    });
    this.router = new Router(view, peers, this.scheduler);
    this.remote = new RemoteTickets(this.scheduler, peers);
    this.adjustments = new Outbox(clock, (adjustments) => this.router.adjust(adjustments), MOST_NEWS);
    this.sweeper = clock.every(SWEEP_MS, () => this.sweep(clock.now()));
  }

  /** A key is contended. */
  hear({ rule, key }: KeyId): void {
    this.contended.add(rule, key, this.view.localClock.now());
  }

  /** Whether the key's owner may be keeping its tenants' accounts. */
  hasLine(rule: string, key: string, terms?: CallTerms): boolean {
    const limit = this.view.rules.limits.get(rule)?.limitFor(key, terms);
    return limit !== undefined && this.isScheduled(limit, key);
  }

  /**
   * `store`, with one client's calls on contended keys sent to their lines. `client` is the tenant of its calls that
   * name none.
   */
  storeFor(client: string, store: Store): Store {
    return {
      apply: (steps) =>
        steps.some(this.mayGoInLine) ? this.applyInLines(steps, client, store) : this.applyDirectly(steps, store),
    };
  }

  /** For one client's waiters. */
  openSession(client: () => string, send: (turns: Turns) => void): TicketSession {
    return new TicketSession(
      (ticket, answer) => this.router.wait(withTenant(ticket, client()), answer),
      (turns) => send(encodeTurns(turns)),
      this.view.localClock,
    );
  }

  /** Tells the key's owner of a settlement that has been made. `renewedAt` is a renewed permit's new time. */
  settled(settlement: Settlement, renewedAt: number, client: string): void {
    const { rule, key, terms, tenant, priority, charged, chargedAt, cost } = settlement;
    if (!this.hasLine(rule, key, terms)) return;
    this.adjustments.add(
      { rule, key, terms, tenant: tenant || client, priority, charged, chargedAt, cost, renewedAt },
      true,
    );
  }

  close(): void {
    this.sweeper.cancel();
    this.router.close();
    this.scheduler.close();
  }

  private isScheduled(limit: Limit, key: string): boolean {
    return (limit.priorities !== undefined || this.contended.has(limit.rule, key)) && hasLines(limit);
  }

  private readonly mayGoInLine = (s: Step): boolean => this.isScheduled(s.limit, s.key) && takesTurns(s);

  private applyDirectly(steps: readonly Step[], store: Store): Promise<Verdict[]> {
    return store.apply(steps).then((verdicts) => {
      for (let i = 0; i < steps.length; i++) if (!verdicts[i]!.fits) this.noteRefusal(steps[i]!, verdicts[i]!, steps);
      return verdicts;
    });
  }

  private async applyInLines(steps: readonly Step[], client: string, store: Store): Promise<Verdict[]> {
    const { localClock, members } = this.view;
    const [now, nodes] = [localClock.now(), Math.max(1, members.size)];
    /** The steps that `headroom` has let through. */
    const taken = new Array<boolean>(steps.length).fill(false);
    const lined: Lined[] = [];
    for (let start = 0, end = 0; start < steps.length; start = end) {
      end = requestEnd(steps, start);
      for (let i = start; i < end; i++) {
        const s = steps[i]!;
        if (!this.mayGoInLine(s)) continue;
        taken[i] = !this.contended.has(s.limit.rule, s.key) && this.headroom.take(s, nodes, now);
        if (taken[i]) continue;
        const ticket = { steps: steps.slice(start, end), index: i - start, waitMs: 0, withinBurst: false };
        lined.push({ start, ticket: withTenant(ticket, client) });
        break;
      }
    }
    let verdicts: Verdict[] | undefined;
    try {
      verdicts = await (lined.length === 0 ? this.applyDirectly(steps, store) : this.applyApart(steps, lined, store));
      return verdicts;
    } finally {
      for (const [i, s] of steps.entries())
        if (s.limit.priorities) this.headroom.answered(s, verdicts?.[i], taken[i]!, now);
    }
  }

  /** Sends some requests to their lines. The rest go to the store, and so do any that a line declines. */
  private async applyApart(steps: readonly Step[], lined: readonly Lined[], store: Store): Promise<Verdict[]> {
    const verdicts = new Array<Verdict>(steps.length);
    const applyAt = async (places: readonly number[]): Promise<void> => {
      if (places.length === 0) return;
      const answers = await this.applyDirectly(
        places.map((i) => steps[i]!),
        store,
      );
      for (const [k, i] of places.entries()) verdicts[i] = answers[k]!;
    };
    const placesOf = ({ start, ticket }: Lined): number[] => ticket.steps.map((_, i) => start + i);
    const inLine = new Set(lined.flatMap(placesOf));
    const asking = this.router.decide(lined.map(({ ticket }) => ticket));
    const [answers] = await Promise.all([asking, applyAt([...steps.keys()].filter((i) => !inLine.has(i)))]);
    for (const [k, { start }] of lined.entries())
      for (const [i, v] of answers[k]?.entries() ?? []) verdicts[start + i] = v;
    await applyAt(lined.filter((_, k) => answers[k] === undefined).flatMap(placesOf));
    return verdicts;
  }

  private noteRefusal(s: Step, v: Verdict, batch: unknown): void {
    const { limit, key } = s;
    const soon = v.waitMs < SOON_MS || limit.concurrent;
    // Envoy does not say who its callers are.
    if (!soon || v.paused || !takesTurns(s) || limit.rule.startsWith(ROOT)) return;
    // Half of the room is kept for keys that callers wait for.
    if (this.contended.size >= MAX_CONTENDED_KEYS / 2) return;
    const id = counterId(limit.rule, key);
    const seen = this.refused.get(id) ?? { times: 0, at: 0, batch: undefined };
    if (seen.batch === batch) return;
    Object.assign(seen, { times: seen.times + 1, at: this.view.localClock.now(), batch });
    if (s.flow || seen.times >= REFUSALS) this.hear({ rule: limit.rule, key });
    else if (this.refused.size < MAX_CONTENDED_KEYS) this.refused.set(id, seen);
  }

  private sweep(now: number): void {
    this.contended.sweep(now);
    this.headroom.sweep(now);
    this.remote.sweep(now);
    for (const [id, { at }] of this.refused) if (now - at > CONTENDED_MS) this.refused.delete(id);
  }
}
