import type { Logger } from 'pino';
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Verdict } from '../../core/limits/step.js';
import type {
  Answers,
  BreakerState,
  Calls,
  ReportRequest,
  Settlement,
  SyncRequest,
} from '../../proto/gen/weir/v1/limiter.js';
import type { Timer } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import { encodeVerdicts } from '../../wire/columns.js';
import type { SyncListener } from '../../wire/transport.js';
import { authorize, type Caller } from '../access/caller.js';
import type { BanRecord, BreakerRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { Engine } from '../engine/engine.js';
import type { Shedder } from '../overload/shedder.js';
import { publicError } from '../support/public-error.js';
import { RulePushes } from './rule-pushes.js';
import { type Fields, type Host, type NodeEnd, Session } from './session.js';
import { checksIn, ThinCalls } from './thin/calls.js';

const MAX_STREAMS = 10_000;
export const MAX_STREAMS_A_CONNECTION = 1000;
const FLEET_PUSH_MS = 250;
const MOVE_AGAIN_MS = 500;
/** Clients that have lost their node are counted again within this time. */
const RECOUNT_MS = 5000;
/** A node keeps this much more than its share of clients, so that they do not move for every newcomer. */
const TOLERANCE = 1.1;

/** The `Sync` streams of a node, and what is pushed down all of them. */
export class Streams implements Host {
  private readonly sessions = new Set<Session>();
  private readonly byConnection = new Map<string, number>();
  private timer: Timer;
  private members = 0;
  private opened = 0;
  private readonly rules: RulePushes;
  private draining = false;

  constructor(
    private readonly view: ClusterView,
    private readonly engine: Engine,
    private readonly shedder: Shedder,
    private readonly log: Logger,
  ) {
    this.rules = new RulePushes(view);
    view.on('rules', (patch) => {
      const changes = this.rules.changed(patch);
      for (const session of this.sessions)
        session.push(session.thin ? this.rules.summed : (session.takesChanges && changes) || this.rules.whole);
    });
    const clock = view.localClock;
    const bans = new Outbox<BanRecord>(clock, (records) => this.pushToAll(engine.bans.pushOf(records)));
    const breakers = new Outbox<BreakerRecord>(clock, (records) =>
      this.pushToAll({ breakers: this.describe(records) }),
    );
    engine.bans.on('change', (record) => bans.add(record));
    engine.resets.on('reset', (resetKey) => this.pushToAll({ resetKey }));
    engine.breakerStates.on('change', (record) => breakers.add(record));
    this.timer = clock.every(FLEET_PUSH_MS, () => {
      this.pushFleet();
      this.spread();
    });
  }

  get size(): number {
    return this.sessions.size;
  }

  /** Writes the first push, and returns the listener for the stream's events. Throws if this node takes no more streams. */
  accept(end: NodeEnd, caller: Caller): Required<SyncListener<SyncRequest>> {
    const { address } = caller;
    const onConnection = this.byConnection.get(address) ?? 0;
    if (this.draining) throw new WeirError('unavailable', 'this node is shutting down');
    if (this.size >= MAX_STREAMS || onConnection >= MAX_STREAMS_A_CONNECTION) {
      const most = `${MAX_STREAMS} streams, and ${MAX_STREAMS_A_CONNECTION} on one connection`;
      throw new WeirError('overloaded', `a node takes at most ${most}`);
    }
    const crowded = this.size >= (this.uneven ? Math.floor(this.share) : this.share);
    const session = new Session(`${this.view.id}/${++this.opened}`, end, this, caller, this.view.localClock);
    this.sessions.add(session);
    this.byConnection.set(address, onConnection + 1);
    this.view.clients = this.size;
    const leave = (): void => {
      session.closed();
      if (!this.sessions.delete(session)) return;
      const left = this.byConnection.get(address)! - 1;
      if (left > 0) this.byConnection.set(address, left);
      else this.byConnection.delete(address);
      this.view.noteSize();
      this.view.clients = this.size;
    };
    const { size, index } = this.view.fleet();
    session.push({
      ...this.state(session.thin),
      fleet: { size, index: index + this.size - 1, processes: this.processes },
      crowded,
      takesTickets: true,
    });
    return { message: (request) => void session.serve(request), finished: () => session.end(), closed: leave };
  }

  state(thin: boolean): Fields {
    const { current } = this.view;
    const breakers = this.describe(this.engine.breakerStates.records);
    return {
      ...(thin ? this.rules.summed : this.rules.whole),
      breakers,
      bans: this.engine.bans.inForce,
      pauses: this.engine.bans.pauses.inForce,
      complete: current,
      move: this.draining,
    };
  }

  openTickets(...parts: Parameters<Host['openTickets']>): ReturnType<Host['openTickets']> {
    return this.engine.openTickets(...parts);
  }

  openCalls(onAnswers: (answers: Answers) => void): ThinCalls {
    return new ThinCalls(this.engine, this.log, onAnswers);
  }

  async answer({ id, batch, report, tickets, calls, notAfter }: SyncRequest, session: Session): Promise<Fields> {
    const { caller } = session;
    try {
      if (id === 0 || Number(!!batch) + Number(!!report) + Number(!!tickets) + Number(!!calls) !== 1)
        throw invalid('a Sync request needs an id, and either a batch or a report or tickets or calls');
      // Reports and tickets are never shed: leases and lines are what takes load off a node.
      if (report) {
        const charging = session.thin ? this.sendChargesOf(report) : [];
        if (charging.length > 0) await Promise.all(charging);
        const reporting = this.engine.report(this.withAges(report), caller, session.client);
        if (session.thin && report.settlements.some((each) => this.isRelease(each))) session.calls.waitFor(reporting);
        return { id, report: await reporting };
      }
      if (calls) return { id, answers: await this.answerCalls(calls, notAfter, session) };
      if (!batch) {
        authorize(caller, 'client');
        return await session.tickets.send(tickets!).then(() => ({ id }));
      }
      const decide = (): Promise<Verdict[]> => this.engine.decide(batch, notAfter, caller, session.client);
      const verdicts = await this.shedder.run(batch.keys.length, decide);
      return { id, verdicts: encodeVerdicts(verdicts) };
    } catch (error) {
      const { code, message } = publicError(error, this.log);
      return { id, fault: { code, message } };
    }
  }

  /** Asks every client to move to another node, and takes no new ones. */
  drain(): void {
    this.draining = true;
    // The clients that leave are not gone, so those still here keep the fleet's size as it was.
    this.timer.cancel();
    this.pushToAll({ move: true });
    // In a rollout, the node that replaces another may not be ready at the first asking.
    this.timer = this.view.localClock.every(MOVE_AGAIN_MS, () => this.pushToAll({ move: true }));
  }

  end(): void {
    this.timer.cancel();
    for (const session of this.sessions) session.end();
  }

  private answerCalls(calls: Calls, notAfter: number, session: Session): Promise<Answers> {
    authorize(session.caller, 'client');
    session.calls.cancel(calls.cancelled);
    const answer = (): Promise<Answers> => session.calls.answer(calls, notAfter, session.currentCaller, session.client);
    return calls.calls.length === 0
      ? answer()
      : this.shedder.run(checksIn(calls), () => this.engine.observer.timed('batch', answer));
  }

  private isRelease({ rule, cost }: Settlement): boolean {
    return cost === 0 && this.view.rules.limits.get(rule)?.base.concurrent === true;
  }

  /** A node decides for its callers as a client does. */
  private get processes(): number {
    return this.view.mostClients(RECOUNT_MS) + Math.max(1, this.view.members.size);
  }

  /** The clients that each node would have if they were spread evenly. */
  private get share(): number {
    return this.view.fleet().size / Math.max(1, this.view.members.size);
  }

  /** Some node has far fewer clients than its share. `TOLERANCE` is then off, or the others could keep them all. */
  private get uneven(): boolean {
    const { share, view } = this;
    const least = share < 1 ? 0 : Math.max(1, Math.floor(share / TOLERANCE));
    return this.size < least || view.others.some(({ clients }) => clients < least);
  }

  /** Asks a few of the clients beyond this node's share to move. */
  private spread(): void {
    const { members, current } = this.view;
    if (members.size > this.members) for (const session of this.sessions) session.forgetNudges();
    this.members = members.size;
    if (!current) return;
    const now = this.view.localClock.now();
    const most = this.uneven ? Math.floor(this.share) : Math.ceil(this.share * TOLERANCE);
    let left = Math.ceil((this.size - most) / 4);
    for (const session of this.sessions) {
      if (left <= 0) return;
      if (session.nudge(now)) left--;
    }
  }

  /** This node admits a thin client's calls on optimistic keys, and a refund must not reach the store before its charge. */
  private sendChargesOf({ settlements }: ReportRequest): Promise<void>[] {
    return settlements
      .filter(({ rule, key }) => this.view.rules.limits.get(rule)?.limitFor(key).optimistic)
      .map(({ rule, key }) => this.engine.client.confirm(rule, key));
  }

  /** A client's charges are in the store before it settles them. With an age, a refund does not wait for that. */
  private withAges(report: ReportRequest): ReportRequest {
    for (const settlement of report.settlements) {
      if (settlement.chargedAt > 0) settlement.ageMs ??= Math.max(0, this.view.clock.now() - settlement.chargedAt);
    }
    return report;
  }

  private describe(records: readonly BreakerRecord[]): BreakerState[] {
    return records.map((record) => this.engine.breakerStates.describe(record, record.state));
  }

  private pushToAll(fields: Fields): void {
    for (const session of this.sessions) session.push(fields);
  }

  private pushFleet(): void {
    let { size, index } = this.view.fleet();
    const { processes } = this;
    this.engine.client.follow({ fleet: { size, index, processes } });
    for (const session of this.sessions) {
      const fleet = { size, index: index++, processes };
      const text = `${fleet.index}/${size}/${processes}`;
      if (session.fleet !== text) session.push({ fleet });
      session.fleet = text;
    }
  }
}
