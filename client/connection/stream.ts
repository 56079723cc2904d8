import { type ErrorCode, stackless, WeirError } from '../../core/error.js';
import type { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { Deadlines } from '../../runtime/deadline.js';
import type { SyncEnd, Transport } from '../../wire/transport.js';
import { NodeClock } from './node-clock.js';
import { SendWindow } from './send-window.js';

export interface Request extends Pick<SyncRequest, 'batch' | 'report' | 'tickets'> {
  /** Gets the verdicts of a batch that had been given up. */
  readonly late?: (stream: Stream, response: SyncResponse) => void;
}

export interface StreamEvents {
  push(stream: Stream, message: SyncResponse): void;
  /** A request ran out of time and the node said nothing at all meanwhile. */
  silent(stream: Stream): void;
  ended(stream: Stream, error: WeirError): void;
}

/** A request with no answer yet. Its times are on the clock of `Deadlines`, which stops while this process is stalled. */
interface Pending {
  readonly id: number;
  readonly checks: number;
  readonly request: Request;
  readonly askedAt: number;
  /** `askedAt` by `Clock.now`. */
  readonly madeAt: number;
  resolve(response: SyncResponse): void;
  reject(error: Error): void;
  cancel(): void;
  dueAt: number;
  /** It is in the window's queue. */
  waiting: boolean;
  /** The stream's count of messages when its deadline began. If that has not grown by the end, the node is silent. */
  received: number;
}

const MAX_UNSENT = 1024;
/** In an overload a batch is given up after this part of its time, since the busy caller's timers then run very late. */
const OVERLOADED_PART = 0.75;

/**
 * One `Sync` stream to one node. Only a request that waits keeps the process alive.
 *
 * A request fails only for time that is the node's fault. Its deadline does not run while this process is stalled, nor
 * while it waits behind this client's other batches and the node is answering those. In an overload nothing waits.
 */
export class Stream {
  private readonly sync: SyncEnd<SyncRequest>;
  private readonly pending = new Map<number, Pending>();
  /** Batches with no answer yet, including those that have been given up. */
  private readonly sent = new Map<number, { readonly batch: Pending; readonly at: number; readonly realAt: number }>();
  private readonly window: SendWindow<Pending>;
  private readonly nodeClock = new NodeClock();
  private readonly openedAt: number;
  /** When a batch was last decided in time. */
  private progressAt = Number.NEGATIVE_INFINITY;
  private lastId = 0;
  private received = 0;
  private retired = false;
  private lingering = false;
  private ended = false;

  constructor(
    readonly address: string,
    /** Sent with the first request. */
    private client: string | undefined,
    transport: Transport,
    private readonly clock: Clock,
    private readonly deadlines: Deadlines,
    private readonly timeoutMs: number,
    private readonly events: StreamEvents,
  ) {
    this.window = new SendWindow(timeoutMs, () => deadlines.now(), clock);
    this.openedAt = clock.now();
    this.sync = transport.open(address, {
      message: (message) => this.receive(message),
      closed: (error) => this.end(error),
    });
  }

  request(request: Request, leftMs: number): Promise<SyncResponse> {
    const { batch, report, tickets } = request;
    if (this.ended) return Promise.reject(stackless('unavailable', `the stream to ${this.address} has ended`));
    if (batch ? this.window.refuses() : this.sync.unsent > MAX_UNSENT) {
      if (batch) this.shed();
      return Promise.reject(this.overload());
    }
    return new Promise((resolve, reject) => {
      this.lastId = (this.lastId % 0x3fffffff) + 1;
      const { lastId: id, received } = this;
      const checks = batch?.keys.length ?? 0;
      const waiting = batch !== undefined && this.window.full;
      const askedAt = this.deadlines.now();
      const cancel = this.deadlines.start(leftMs * OVERLOADED_PART, () => this.review(pending), this.timeoutMs);
      const times = { askedAt, dueAt: askedAt + leftMs, madeAt: this.clock.now() };
      const pending: Pending = { id, request, checks, waiting, received, resolve, reject, cancel, ...times };
      this.pending.set(id, pending);
      if (!batch) this.write({ id, report, tickets, notAfter: 0 });
      else if (waiting) this.window.add(pending);
      else this.send(pending);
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
    if (this.lingering) this.clock.after(lingerMs, stopWaiting).keepAlive(false);
    this.endIfIdle();
  }

  end(cause: Error = new Error('the stream was closed')): void {
    if (this.ended) return;
    this.ended = true;
    const code = (cause as WeirError).code === 'unauthenticated' ? 'unauthenticated' : 'unavailable';
    const error = new WeirError(code, `${this.address}: ${cause.message}`, { cause: cause.cause ?? cause });
    for (const id of this.pending.keys()) this.take(id)?.reject(error);
    this.sync.close();
    this.events.ended(this, error);
  }

  private receive(message: SyncResponse): void {
    if (this.ended) return;
    const { id, fault, time } = message;
    const sent = this.sent.get(id);
    this.received++;
    if (sent || this.received === 1) this.nodeClock.follow(time, sent?.realAt ?? this.openedAt);
    if (id === 0) {
      this.events.push(this, message);
      return;
    }
    const pending = this.pending.get(id);
    const now = this.deadlines.now();
    // A batch that the node calls `late` or `overloaded` was not charged, so it may go again.
    const retryable = sent && pending && !this.window.overloaded && now < pending.dueAt ? fault?.code : undefined;
    // If this client's own burst is what overloaded the node, the batch goes back in the queue and does not fail.
    const ownBurst = retryable === 'overloaded' && (this.window.heavy || this.progressAt > pending!.askedAt);
    if (sent) {
      this.sent.delete(id);
      this.window.answered(sent.batch.checks, fault?.code === 'overloaded' ? this.timeoutMs : now - sent.at);
      if (pending && !fault) this.progressAt = now;
    }
    if (retryable === 'late') {
      // Late for the node but not for us: this process stalled before the batch left. Allow for another such stall.
      this.send(pending!, 2 * (this.clock.now() - sent!.realAt));
    } else if (ownBurst) {
      pending!.waiting = true;
      this.window.putBack(pending!);
    } else if (fault) {
      this.take(id)?.reject(new WeirError(fault.code as ErrorCode, fault.message));
    } else if (pending) {
      this.take(id)!.resolve(message);
    } else {
      sent?.batch.request.late?.(this, message);
    }
    this.fillWindow();
    this.endIfIdle();
  }

  /** If the node runs the batch within `graceMs` after it has been given up, the request's `late` is told. */
  private send(batch: Pending, graceMs: number = 0): void {
    const at = this.deadlines.now();
    const realAt = this.clock.now();
    const notAfter = this.nodeClock.timeAt(realAt + batch.dueAt - at + graceMs);
    this.window.sent(batch.checks);
    this.sent.set(batch.id, { batch, at, realAt });
    this.write({ id: batch.id, batch: batch.request.batch, notAfter });
  }

  private write(request: SyncRequest): void {
    this.sync.write(this.client === undefined ? request : { ...request, client: this.client });
    this.client = undefined;
  }

  private fillWindow(): void {
    while (!this.window.full) {
      const batch = this.window.next();
      if (batch === undefined) return;
      this.prolong(batch);
      batch.waiting = false;
      this.send(batch);
    }
  }

  /** The deadline of a batch in the queue begins anew whenever the node answers one before it. */
  private prolong(batch: Pending): void {
    if (this.progressAt < batch.askedAt || this.progressAt + this.timeoutMs <= batch.dueAt) return;
    batch.dueAt = this.progressAt + this.timeoutMs;
    batch.received = this.received;
  }

  /** Gives a request up, or waits for the rest of its time. */
  private review(pending: Pending): void {
    if (pending.waiting) this.prolong(pending);
    const leftMs = pending.dueAt - this.deadlines.now();
    if (leftMs > 0 && !(pending.request.batch && this.window.overloaded)) {
      pending.cancel = this.deadlines.start(leftMs, () => this.review(pending), this.timeoutMs);
      return;
    }
    this.take(pending.id)!.reject(new WeirError('unavailable', `${this.address} did not answer in time`));
    const waitedEnough = leftMs <= this.timeoutMs * (1 - OVERLOADED_PART);
    if (waitedEnough && this.received === pending.received) this.events.silent(this);
    this.endIfIdle();
  }

  /** In an overload, gives up the queue and the batches that have had their time. */
  private shed(): void {
    for (let batch = this.window.next(); batch; batch = this.window.next())
      this.take(batch.id)!.reject(this.overload());
    for (const pending of this.pending.values()) {
      if (this.clock.now() - pending.madeAt < this.timeoutMs * OVERLOADED_PART) break;
      if (pending.request.batch) this.review(pending);
    }
  }

  private overload(): WeirError {
    return stackless('overloaded', `${this.address} is overloaded`);
  }

  private take(id: number): Pending | undefined {
    const pending = this.pending.get(id);
    this.pending.delete(id);
    pending?.cancel();
    if (pending?.waiting) this.window.remove(pending);
    return pending;
  }

  private endIfIdle(): void {
    if (this.retired && this.pending.size === 0 && !(this.lingering && this.sent.size > 0)) this.end();
  }
}
