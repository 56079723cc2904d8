import type { Socket } from 'node:net';
import { Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { type ErrorCode, stackless, WeirError } from '../../core/error.js';
import type { Batch, SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { Deadlines } from '../deadline.js';
import { exposingSocket } from './channel.js';
import type { Identity } from './identity.js';
import { NodeClock } from './node-clock.js';
import { LIMITER_SERVICE } from './service.js';

export interface Request extends Pick<SyncRequest, 'batch' | 'report'> {
  /** Gets the verdicts of a batch that had been given up. */
  readonly late?: (stream: Stream, response: SyncResponse) => void;
}

export interface StreamEvents {
  push(stream: Stream, message: SyncResponse): void;
  /** A request ran out of time and the node said nothing at all meanwhile. */
  silent(stream: Stream): void;
  ended(stream: Stream, error: WeirError): void;
}

interface Pending {
  resolve(response: SyncResponse): void;
  reject(error: Error): void;
  cancel(): void;
  /** When a batch is given up if the stream is jammed. Undefined for a report, and once it has been. */
  jamDueAt: number | undefined;
  givenUp: boolean;
  readonly late: Request['late'];
}

/** Batches beyond a window of unanswered checks wait here, where they can still be dropped uncharged. */
const WIDEST = 8192;
const NARROWEST = 512;
/** A node reads all that it is sent before it answers any, so a slow one is found out only if the window starts small. */
const FIRST = 1024;
/** What a message costs a node, in checks. */
const MESSAGE = 8;
const PILE = 2048;
const MAX_UNSENT = 1024;
/** A caller that jams its stream is busy, so its timers run far later than usual. Its batches get less of their time. */
const JAMMED_PART = 0.75;

const weightOf = (batch: Batch): number => batch.keys.length + MESSAGE;

/** One `Sync` stream on a connection of its own. Only a request that waits keeps the process alive. */
export class Stream {
  private readonly client: Client;
  private readonly call: ClientDuplexStream<SyncRequest, SyncResponse>;
  private readonly pending = new Map<number, Pending>();
  private readonly deadlines = new Deadlines();
  private readonly queue = new Map<number, { readonly batch: Batch; readonly dueAt: number }>();
  private readonly sent = new Map<
    number,
    { readonly weight: number; readonly at: number; readonly late: Request['late'] }
  >();
  private readonly nodeClock = new NodeClock();
  private readonly openedAt = performance.now();
  private inFlight = 0;
  private queued = 0;
  private window = FIRST;
  private timeoutMs = 0;
  /** When a batch last waited in vain or was turned away. For a while after that, none waits. */
  private jammedAt = Number.NEGATIVE_INFINITY;
  private socket: Socket | undefined;
  private lastId = 0;
  private received = 0;
  private retired = false;
  private lingering = false;
  private ended = false;
  /** When a request last ran out of time. */
  timedOutAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly address: string,
    identity: Identity,
    private readonly events: StreamEvents,
  ) {
    const exposing = exposingSocket(identity.credentials(), (socket) => {
      this.socket = socket;
    });
    this.client = new Client(address, exposing, identity.channelOptions);
    const { path, requestSerialize, responseDeserialize } = LIMITER_SERVICE.sync;
    this.call = this.client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, identity.metadata());
    this.call.on('data', (message: SyncResponse) => this.receive(message));
    this.call.on('error', (error) => this.end(error));
    this.call.on('end', () => this.end());
  }

  request({ batch, report, late }: Request, timeoutMs: number): Promise<SyncResponse> {
    if (batch ? this.inFlight >= this.window && this.jammed() : this.call.writableLength > MAX_UNSENT) {
      return Promise.reject(this.overloaded());
    }
    return new Promise((resolve, reject) => {
      this.lastId = (this.lastId % 0x3fffffff) + 1;
      const id = this.lastId;
      const received = this.received;
      if (batch) this.timeoutMs = Math.max(this.timeoutMs, timeoutMs);
      const cancel = this.deadlines.start(timeoutMs, () => {
        this.timedOutAt = performance.now();
        if (this.dequeue(id)) this.jammedAt = this.timedOutAt;
        this.take(id)?.reject(new WeirError('unavailable', `${this.address} did not answer in time`));
        if (this.received === received) this.events.silent(this);
        this.endIfIdle();
      });
      const jamDueAt = batch && performance.now() + timeoutMs * JAMMED_PART;
      this.pending.set(id, { resolve, reject, cancel, jamDueAt, givenUp: false, late });
      if (!batch) this.call.write({ id, report, notAfter: 0 });
      else if (this.inFlight < this.window) this.send(id, batch, performance.now() + timeoutMs);
      else this.enqueue(id, batch, timeoutMs);
    });
  }

  /** Ends the stream once the requests on it have their answers. It waits up to `lingerMs` for overdue ones. */
  retire(lingerMs: number): void {
    this.retired = true;
    this.lingering = lingerMs > 0 && this.sent.size > 0;
    const stopWaiting = (): void => {
      this.lingering = false;
      this.endIfIdle();
    };
    if (this.lingering) setTimeout(stopWaiting, lingerMs).unref();
    this.endIfIdle();
  }

  end(cause: Error = new Error('the stream was closed')): void {
    if (this.ended) return;
    this.ended = true;
    this.queue.clear();
    const code = (cause as ServiceError).code === status.UNAUTHENTICATED ? 'unauthenticated' : 'unavailable';
    const error = new WeirError(code, `${this.address}: ${cause.message}`, { cause });
    for (const id of this.pending.keys()) this.take(id)?.reject(error);
    this.call.cancel();
    this.client.close();
    this.socket?.unref();
    this.events.ended(this, error);
  }

  private receive(message: SyncResponse): void {
    if (this.ended) return;
    const sent = this.sent.get(message.id);
    if (this.received++ === 0) this.socket?.unref();
    if (sent || this.received === 1) this.nodeClock.follow(message.time, sent?.at ?? this.openedAt);
    const pending = message.id === 0 ? undefined : this.take(message.id);
    if (message.id === 0) this.events.push(this, message);
    else if (message.fault) pending?.reject(new WeirError(message.fault.code as ErrorCode, message.fault.message));
    else if (pending && !pending.givenUp) pending.resolve(message);
    else sent?.late?.(this, message);
    this.advance(message.id);
    this.endIfIdle();
  }

  private send(id: number, batch: Batch, dueAt: number): void {
    const weight = weightOf(batch);
    this.inFlight += weight;
    this.sent.set(id, { weight, at: performance.now(), late: this.pending.get(id)?.late });
    this.call.write({ id, batch, notAfter: this.nodeClock.timeAt(dueAt) });
  }

  /** Fills the room that an answer has made, with batches whose own answers can still come in time. */
  private advance(answered: number): void {
    const sent = this.sent.get(answered);
    if (sent === undefined) return;
    this.sent.delete(answered);
    this.inFlight -= sent.weight;
    const now = performance.now();
    const roundTripMs = now - sent.at;
    this.resize(sent.weight, roundTripMs);
    for (const [id, { batch, dueAt }] of this.queue) {
      const hopeless = dueAt - now < 1.5 * roundTripMs;
      if (!hopeless && this.inFlight >= this.window) return;
      this.dequeue(id);
      if (hopeless) this.jammedAt = now;
      if (hopeless) this.take(id)?.reject(this.overloaded());
      else this.send(id, batch, dueAt);
    }
  }

  /** A node that is slow to answer is sent less at a time. Any other is sent more, if there is more to send. */
  private resize(weight: number, roundTripMs: number): void {
    const growth = this.queue.size === 0 ? 0 : roundTripMs < this.timeoutMs / 8 ? weight : weight / 8;
    const change = roundTripMs > this.timeoutMs / 2 ? -weight : growth;
    this.window = Math.max(NARROWEST, Math.min(WIDEST, this.window + change));
  }

  /**
   * Jams the stream if calls pile up behind this batch. Waiting for it to run out of time would leave more calls to
   * be decided at once than their deadline has time for. A burst, made in one turn, is no such pile.
   */
  private enqueue(id: number, batch: Batch, timeoutMs: number): void {
    this.queue.set(id, { batch, dueAt: performance.now() + timeoutMs });
    this.queued += weightOf(batch);
    setImmediate(() => {
      const most = this.queued + PILE;
      setTimeout(() => {
        if (this.queue.has(id) && this.queued > most) this.jammedAt = performance.now();
      }, timeoutMs / 8).unref();
    });
  }

  private dequeue(id: number): boolean {
    const waiting = this.queue.get(id);
    if (waiting) this.queued -= weightOf(waiting.batch);
    return this.queue.delete(id);
  }

  private jammed(): boolean {
    const now = performance.now();
    if (now - this.jammedAt > this.timeoutMs) return false;
    this.jammedAt = now;
    for (const [id, pending] of this.pending) {
      if (pending.jamDueAt === undefined) continue;
      if (pending.jamDueAt > now) break;
      pending.jamDueAt = undefined;
      pending.givenUp = true;
      this.dequeue(id);
      // Its deadline runs on, to find out whether the node is silent.
      pending.reject(this.overloaded());
    }
    return true;
  }

  private overloaded(): WeirError {
    return stackless('overloaded', `${this.address} is overloaded`);
  }

  private take(id: number): Pending | undefined {
    const pending = this.pending.get(id);
    this.pending.delete(id);
    pending?.cancel();
    return pending;
  }

  private endIfIdle(): void {
    if (this.retired && this.pending.size === 0 && !(this.lingering && this.sent.size > 0)) this.end();
  }
}
