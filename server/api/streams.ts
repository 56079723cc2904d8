import { type ServerDuplexStream, status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { encodeVerdicts } from '../../client/link/columns.js';
import { invalid } from '../../core/input.js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { wireState } from '../breakers/board.js';
import type { BreakerRecord } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import type { Engine } from '../engine.js';
import { publicError } from './door.js';

type Call = ServerDuplexStream<SyncRequest, SyncResponse>;

/** A stream with this many answers unmade or unread is not read until it catches up. */
const MAX_BACKLOG = 64;
const FLEET_PUSH_MS = 250;

/** One client's `Sync` stream. */
class Session {
  private backlog = 0;
  private ending = false;
  fleet = '';

  constructor(
    private readonly call: Call,
    private readonly engine: Engine,
    private readonly log: Logger,
  ) {
    call.on('data', (request: SyncRequest) => this.serve(request));
    call.on('end', () => this.end());
  }

  /** Ends the stream once its requests are answered. */
  end(): void {
    this.ending = true;
    if (this.backlog === 0) this.call.end();
  }

  push(fields: Partial<SyncResponse>): void {
    this.backlog++;
    this.write(fields);
  }

  private async serve({ id, batch, report }: SyncRequest): Promise<void> {
    if (!this.call.writable) return;
    if (++this.backlog >= MAX_BACKLOG) this.call.pause();
    try {
      if (id === 0 || !batch === !report) throw invalid('a Sync request needs an id, and either a batch or a report');
      if (batch) this.write({ id, verdicts: encodeVerdicts(await this.engine.decide(batch)) });
      else this.write({ id, report: await this.engine.report(report!) });
    } catch (error) {
      const { code, message } = publicError(error, this.log);
      this.write({ id, fault: { code, message } });
    }
  }

  private write(fields: Partial<SyncResponse>): void {
    if (!this.call.writable) return;
    this.call.write({ id: 0, rules: '', move: false, breakers: [], ...fields }, () => {
      if (--this.backlog < MAX_BACKLOG / 2) this.call.resume();
      if (this.ending && this.backlog === 0) this.call.end();
    });
  }
}

/** The `Sync` streams of a node, and what is pushed down all of them. */
export class Streams {
  private readonly sessions = new Set<Session>();
  private readonly timer = setInterval(() => this.pushFleet(), FLEET_PUSH_MS).unref();
  private rules: string;
  private draining = false;
  private readonly turned: BreakerRecord[] = [];

  constructor(
    private readonly view: ClusterView,
    private readonly engine: Engine,
    private readonly log: Logger,
  ) {
    this.rules = JSON.stringify(view.rules.document);
    view.on('rules', () => {
      this.rules = JSON.stringify(view.rules.document);
      for (const session of this.sessions) session.push({ rules: this.rules });
    });
    engine.board.on('change', (record) => {
      if (this.turned.push(record) === 1) setImmediate(() => this.pushBreakers());
    });
  }

  get size(): number {
    return this.sessions.size;
  }

  accept(call: Call): void {
    if (this.draining) {
      call.emit('error', { code: status.UNAVAILABLE, details: 'this node is shutting down' });
      return;
    }
    const session = new Session(call, this.engine, this.log);
    this.sessions.add(session);
    this.view.clients = this.size;
    const leave = (): void => {
      this.sessions.delete(session);
      this.view.clients = this.size;
    };
    call.on('cancelled', leave).on('close', leave);
    const { size, index } = this.view.fleet();
    const breakers = this.engine.board.records.map(wireState);
    session.push({ rules: this.rules, fleet: { size, index: index + this.size - 1 }, breakers });
  }

  /** Asks every client to move to another node, and takes no new ones. */
  drain(): void {
    this.draining = true;
    // The clients that leave are not gone, so those still here keep the fleet's size as it was.
    clearInterval(this.timer);
    for (const session of this.sessions) session.push({ move: true });
  }

  end(): void {
    for (const session of this.sessions) session.end();
  }

  private pushBreakers(): void {
    const breakers = this.turned.splice(0).map(wireState);
    for (const session of this.sessions) session.push({ breakers });
  }

  private pushFleet(): void {
    let { size, index } = this.view.fleet();
    for (const session of this.sessions) {
      const fleet = { size, index: index++ };
      const text = `${fleet.index}/${size}`;
      if (session.fleet !== text) session.push({ fleet });
      session.fleet = text;
    }
  }
}
