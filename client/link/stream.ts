import type { Socket } from 'node:net';
import { Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { type ErrorCode, stackless, WeirError } from '../../core/error.js';
import type { Batch, SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { Deadlines } from '../deadline.js';
import { exposingSocket } from './channel.js';
import type { Identity } from './identity.js';
import { LIMITER_SERVICE } from './service.js';

export type Request = Pick<SyncRequest, 'batch' | 'report'>;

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
  private readonly sent = new Map<number, { readonly weight: number; readonly at: number }>();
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

  request({ batch, report }: Request, timeoutMs: number): Promise<SyncResponse> {
    if (batch ? this.inFlight >= this.window && this.jammed() : this.call.writableLength > MAX_UNSENT) {
      return Promise.reject(this.overloaded());
    }
    return new Promise((resolve, reject) => {
      this.lastId = (this.lastId % 0x3fffffff) + 1;
      const id = this.lastId;
      const received = this.received;
      this.timeoutMs = Math.max(this.timeoutMs, timeoutMs);
      const cancel = this.deadlines.start(timeoutMs, () => {
        this.timedOutAt = performance.now();
        if (this.dequeue(id)) this.jammedAt = this.timedOutAt;
        this.take(id)?.reject(new WeirError('unavailable', `${this.address} did not answer in time`));
        if (this.received === received) this.events.silent(this);
      });
      const jamDueAt = batch && performance.now() + timeoutMs * JAMMED_PART;
      this.pending.set(id, { resolve, reject, cancel, jamDueAt });
      if (!batch) this.call.write({ id, report });
      else if (this.inFlight < this.window) this.send(id, batch);
      else this.enqueue(id, batch, timeoutMs);
    });
  }

  /** Ends the stream once the requests on it have their answers. */
  retire(): void {
    this.retired = true;
    if (this.pending.size === 0) this.end();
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
    if (this.received++ === 0) this.socket?.unref();
    if (message.id === 0) {
      this.events.push(this, message);
    } else if (message.fault) {
      this.take(message.id)?.reject(new WeirError(message.fault.code as ErrorCode, message.fault.message));
    } else {
      this.take(message.id)?.resolve(message);
    }
    this.advance(message.id);
  }

  private send(id: number, batch: Batch): void {
    const weight = weightOf(batch);
    this.inFlight += weight;
    this.sent.set(id, { weight, at: performance.now() });
    this.call.write({ id, batch });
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
      else this.send(id, batch);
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
    if (this.retired && this.pending.size === 0) this.end();
    return pending;
  }
}
