import type { MethodDefinition } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { WeirError } from '../../core/error.js';
import { MAX_BATCH } from '../../core/input.js';
import { counterId, type Step, type Verdict, withDraws } from '../../core/limits/step.js';
import type { Level } from '../../core/usage/levels.js';
import type { Check, ReportRequest, ReportResponse } from '../../proto/gen/weir/v1/limiter.js';
import type {
  CatchUp,
  ForwardRequest,
  ForwardResponse,
  ScheduleRequest,
  ScheduleResponse,
} from '../../proto/gen/weir/v1/peer.js';
import type { Clock } from '../../runtime/clock.js';
import { within } from '../../runtime/deadline.js';
import { Outbox } from '../../runtime/outbox.js';
import { decodeVerdicts, encodeBatch, UNKNOWN_RULE } from '../../wire/columns.js';
import type { PeerConnection, PeerTransport } from './peer-transport.js';
import type { ClusterView } from './view.js';
import { decodeLevels, encodeLevel } from './wire-levels.js';

/** After a call times out, others do not wait for this peer for so long. */
const SHUN_MS = 500;

/**
 * Waiters stay at an owner through this many timeouts. To move them all for one slow answer would be unfair, and add to
 * the load.
 */
const PATIENCE = 5;

/** How long an admin call waits for another node. */
const ASK_MS = 1000;

/** The kinds of record that nodes tell each other of. */
export type Topic = 'breakers' | 'bans' | 'pauses';

export type HandedLevels = Record<'storedLevels' | 'standbyLevels', Level[]>;

interface PendingReport {
  readonly report: ReportRequest;
  resolve(response: ReportResponse): void;
  reject(error: unknown): void;
}

/** A call that was sent, and that the peer may yet carry out. */
export class LateAnswer extends Error {}

/** Another node. Each method fails quickly if it is away, and the caller then does the owner's work itself. */
export class Peer {
  private readonly reports: Outbox<PendingReport>;
  /** The renewals, outcomes and probes in `reports`. */
  private items = 0;
  private shunnedUntil = 0;
  /** Its lines wait for Redis. So they can be late while it still answers from memory, which an outage depends on. */
  private linesShunnedUntil = 0;
  private warned = false;

  constructor(
    private readonly address: string,
    private readonly connection: PeerConnection,
    private readonly timeoutMs: number,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.reports = new Outbox(clock, (pending) => this.sendReports(pending));
  }

  /** The reports of one turn of the event loop travel together. */
  report(report: ReportRequest): Promise<ReportResponse> {
    const items = report.renewals.length + report.outcomes.length + report.probes.length;
    if (this.items + items > MAX_BATCH) this.reports.flush();
    this.items += items;
    return new Promise((resolve, reject) => this.reports.add({ report, resolve, reject }));
  }

  /** Decides steps in the peer's memory. */
  async apply(steps: readonly Step[], levels: Level[]): Promise<Verdict[]> {
    const limits = new Map(
      levels.length === 0 ? [] : steps.map(({ limit, key }) => [counterId(limit.rule, key), limit]),
    );
    const encoded = levels.map((level) => encodeLevel(level, limits.get(counterId(level.rule, level.key))));
    const response = await this.forward({ batch: encodeBatch(steps), levels: encoded }, this.timeoutMs);
    const verdicts = decodeVerdicts(response.verdicts!);
    if (verdicts.includes(UNKNOWN_RULE)) throw new WeirError('unknown-rule', `${this.address} has other rules`);
    return withDraws(steps, verdicts);
  }

  /** Empty if it does not answer. */
  async recall(keys: Check[]): Promise<Level[]> {
    const response = await this.forward({ recall: keys }, this.timeoutMs).catch(() => undefined);
    return decodeLevels(response?.levels ?? []);
  }

  /** False unless it says that it took them. */
  async handOver({ storedLevels = [], standbyLevels = [] }: Partial<HandedLevels>): Promise<boolean> {
    const parts = {
      storedLevels: storedLevels.map((level) => encodeLevel(level)),
      standbyLevels: standbyLevels.map((level) => encodeLevel(level)),
    };
    return (await this.forward(parts, ASK_MS).catch(() => undefined))?.tookLevels ?? false;
  }

  catchUp(catchUp: CatchUp, withinMs: number): Promise<boolean> {
    return this.forward({ catchUp }, withinMs + this.timeoutMs).then(
      ({ caughtUp }) => caughtUp,
      () => false,
    );
  }

  /** Resolves to whether the peer took them. A record that is lost here still arrives through etcd. */
  tell(topic: Topic, records: string[]): Promise<boolean> {
    return this.forward({ [topic]: records }, this.timeoutMs).then(
      ({ tookPauses }) => topic !== 'pauses' || tookPauses,
      () => false,
    );
  }

  /** False if a call would fail without being sent. */
  get connected(): boolean {
    return !(this.connection.failing && this.warned);
  }

  /** Undefined from a node that has no lines. `onLate` gets an answer that comes after the call has failed. */
  async schedule(
    parts: Partial<ScheduleRequest>,
    onLate?: (answer: ScheduleResponse | undefined) => void,
  ): Promise<ScheduleResponse | undefined> {
    const schedule = {
      node: '',
      epoch: 0,
      sequence: 0,
      sentAt: 0,
      adjustments: [],
      contended: [],
      refunds: [],
      ...parts,
    };
    const late = (answer: ForwardResponse): void => onLate?.(answer.schedule);
    return (await this.forward({ schedule }, this.timeoutMs, late, parts.calls === undefined)).schedule;
  }

  /** Calls a unary method of any of the peer's services. Undefined if it fails. */
  async ask<Request, Response>(
    method: MethodDefinition<Request, Response>,
    request: Request,
    timeoutMs: number,
  ): Promise<Response | undefined> {
    return this.connection.ask?.(method, request, timeoutMs).catch(() => undefined);
  }

  close(): void {
    this.connection.close();
  }

  private sendReports(pending: readonly PendingReport[]): void {
    this.items = 0;
    // The owner may itself wait for Redis.
    this.forward({ reports: pending.map(({ report }) => report) }, 1.5 * this.timeoutMs).then(
      ({ reports }) => {
        for (const [i, { resolve }] of pending.entries()) resolve(reports[i]!);
      },
      (error) => {
        for (const { reject } of pending) reject(error);
      },
    );
  }

  private async forward(
    parts: Partial<ForwardRequest>,
    timeoutMs: number,
    onLate?: (answer: ForwardResponse) => void,
    patient: boolean = false,
  ): Promise<ForwardResponse> {
    const request = {
      reports: [],
      breakers: [],
      bans: [],
      pauses: [],
      levels: [],
      recall: [],
      storedLevels: [],
      standbyLevels: [],
      ...parts,
    };
    // One call is still sent on a failing connection, so that its cause, such as a wrong certificate, is logged.
    const forLines = parts.schedule !== undefined;
    const shunned = !patient && this.clock.now() < Math.max(this.shunnedUntil, forLines ? this.linesShunnedUntil : 0);
    if (!this.connected || shunned) throw new WeirError('unavailable', `${this.address} is away`);
    const answer = this.connection.forward(request, 10 * timeoutMs);
    answer.then(
      () => {
        this.warned = false;
      },
      ({ message: cause }: Error) => {
        if (!this.warned) this.log.warn({ node: this.address, cause }, 'cannot forward to a node');
        this.warned = true;
      },
    );
    return within((patient ? PATIENCE : 1) * timeoutMs, this.address, answer, this.clock).catch((error) => {
      if (!(error instanceof WeirError)) throw error;
      if (forLines) this.linesShunnedUntil = this.clock.now() + SHUN_MS;
      else this.shunnedUntil = this.clock.now() + SHUN_MS;
      if (onLate) answer.then(onLate, () => {});
      throw new LateAnswer(error.message);
    });
  }
}

/** A connection to each other member, opened before it is needed. */
export class Peers {
  private readonly peers = new Map<string, Peer>();
  private readonly news: Record<Topic, Outbox<string>>;
  private readonly follow = (): void => {
    for (const [id, peer] of this.peers) {
      if (this.view.members.has(id)) continue;
      peer.close();
      this.peers.delete(id);
    }
    for (const { id, address } of this.view.others) {
      if (this.peers.has(id)) continue;
      const connection = this.transport.connect(address);
      this.peers.set(id, new Peer(address, connection, this.timeoutMs, this.view.localClock, this.log));
    }
  };

  constructor(
    private readonly view: ClusterView,
    readonly timeoutMs: number,
    private readonly log: Logger,
    private readonly transport: PeerTransport,
  ) {
    const outboxFor = (topic: Topic): Outbox<string> => {
      const tellAll = (records: string[]): void => {
        for (const peer of this.peers.values()) peer.tell(topic, records);
      };
      return new Outbox(view.localClock, tellAll, MAX_BATCH);
    };
    this.news = { breakers: outboxFor('breakers'), bans: outboxFor('bans'), pauses: outboxFor('pauses') };
    view.on('members', this.follow);
  }

  /** Undefined if this node should act as the owner. */
  ownerOf(id: string): Peer | undefined {
    const owner = this.peers.size === 0 ? undefined : this.view.ownerOf(id);
    return owner && this.peers.get(owner.id);
  }

  get(id: string): Peer | undefined {
    return this.peers.get(id);
  }

  /** For news that is sent again if it still matters. */
  scheduleAll(parts: Partial<ScheduleRequest>): void {
    for (const peer of this.peers.values()) peer.schedule(parts).catch(() => {});
  }

  /** One member's part of an admin call. Undefined if it does not answer in time. */
  async ask<Request, Response>(
    id: string,
    method: MethodDefinition<Request, Response>,
    request: Request,
    timeoutMs: number = ASK_MS,
  ): Promise<Response | undefined> {
    return this.peers.get(id)?.ask(method, request, timeoutMs);
  }

  /** What the other nodes last heard of these keys. */
  async recall(keys: Check[]): Promise<Level[]> {
    if (keys.length === 0) return [];
    return (await Promise.all([...this.peers.values()].map((peer) => peer.recall(keys)))).flat();
  }

  /** Gives levels to any other node. False if none takes them. */
  async handOver(levels: Partial<HandedLevels>): Promise<boolean> {
    const all = [...this.peers.values()];
    const first = Math.floor(this.view.localClock.random() * all.length);
    for (const peer of [...all.slice(first), ...all.slice(0, first)]) {
      if (await peer.handOver(levels)) return true;
    }
    return false;
  }

  /** Waits until the other nodes have done a stage of putting Redis right, or have had their time. True if all have. */
  async catchUp(catchUp: CatchUp, withinMs: number): Promise<boolean> {
    return (await Promise.all([...this.peers.values()].map((peer) => peer.catchUp(catchUp, withinMs)))).every(Boolean);
  }

  /** Opens new connections, with this node's certificates as they are now. */
  reconnect(): void {
    for (const peer of this.peers.values())
      this.view.localClock.after(10 * this.timeoutMs, () => peer.close()).keepAlive(false);
    this.peers.clear();
    this.follow();
  }

  /** Sends a record to every other node. */
  tell(topic: Topic, record: string): void {
    if (this.peers.size > 0) this.news[topic].add(record);
  }

  /** As `tell`, but at once. Resolves to whether all took it in time. */
  async confirm(topic: Topic, record: string): Promise<boolean> {
    return (await Promise.all([...this.peers.values()].map((peer) => peer.tell(topic, [record])))).every(Boolean);
  }

  close(): void {
    this.view.off('members', this.follow);
    for (const peer of this.peers.values()) peer.close();
    this.peers.clear();
  }
}
