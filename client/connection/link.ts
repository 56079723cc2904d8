import { WeirError } from '../../core/error.js';
import { forEachCharge, type Step, type Verdict } from '../../core/limits/step.js';
import type { ReportResponse, Settlement, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { Deadlines } from '../../runtime/deadline.js';
import { decodeVerdicts, encodeBatch } from '../../wire/columns.js';
import type { TicketChannel } from '../../wire/tickets.js';
import type { Transport } from '../../wire/transport.js';
import { type Request, Stream, type StreamEvents } from './stream.js';
import { type Report, reportSigner, type Upstream } from './upstream.js';

/** After this long, the next address is tried beside one that has not answered. */
const STAGGER_MS = 100;
const ATTEMPT_MS = 2000;
const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;
/** The tries at finding a less crowded node. One name or load balancer may stand for many. */
const REBALANCE_TRIES = 6;
/** How long a stream that has been left stays open for answers that are overdue. */
const LINGER_MS = 10_000;
/** The part of `deadlineMs` that a request may take. Timers run late, and a degraded decision must still arrive in time. */
const USABLE_PART = 0.9;

export interface LinkEvents {
  push(message: Partial<SyncResponse>): void;
  /** No node serves this client, and one has refused its credentials. Comes again with each search. */
  denied(error: WeirError): void;
}

/** One pass over the addresses. The first node to send a message wins. */
interface Search {
  /** Each with the function that cancels its deadline. */
  readonly attempts: Map<Stream, () => void>;
  untried: number;
  /** The present node still serves, so only one that is not crowded will do. */
  rebalancing: boolean;
  stagger: Timer | undefined;
  /** A node turned this client's credentials down. */
  denial?: WeirError;
  readonly done: Promise<void>;
  finish(): void;
}

/** Keeps one stream open to some node. A request that gets no answer is not sent again, since it may have been charged. */
export class Link implements Upstream {
  private stream: Stream | undefined;
  /** Of the last stream that was taken. */
  private channel: TicketChannel | undefined;
  private search: Search | undefined;
  /** The index of the address last tried. */
  private next: number;
  private failures = 0;
  private retry: Timer | undefined;
  /** The present node has gone silent. It is dropped even if the search finds no other. */
  private suspect = false;
  private closed = false;
  /** The rules last pushed, so that a node with older ones is passed over. */
  private known = { rules: '', rulesRevision: 0, rulesDigest: '' };
  private readonly deadlines: Deadlines;
  private readonly attemptDeadlines: Deadlines;
  private readonly timeoutMs: number;
  private readonly sign: ReturnType<typeof reportSigner>;
  private readonly events: StreamEvents = {
    push: (stream, message) => this.pushed(stream, message),
    silent: (stream) => {
      if (stream !== this.stream) return;
      this.suspect = true;
      this.find();
    },
    ended: (stream, error) => this.ended(stream, error),
  };

  readonly remote = true;
  down = true;
  /** Why the last stream or attempt ended. */
  lastError: WeirError | undefined;

  constructor(
    private readonly client: string,
    private readonly addresses: readonly string[],
    private readonly transport: Transport,
    private readonly clock: Clock,
    deadlineMs: number,
    private readonly listener: LinkEvents,
  ) {
    this.timeoutMs = deadlineMs * USABLE_PART;
    this.next = Math.floor(clock.random() * addresses.length);
    this.deadlines = new Deadlines(true, clock);
    this.attemptDeadlines = new Deadlines(false, clock);
    this.sign = reportSigner(this.client);
  }

  /** The node that this client talks to. */
  get address(): string | undefined {
    return this.stream?.address;
  }

  get inDoubt(): boolean {
    return this.suspect || this.stream === undefined;
  }

  get tickets(): TicketChannel | undefined {
    return this.stream && this.channel;
  }

  /** Why the search under way has been turned down, if it has. */
  get denial(): WeirError | undefined {
    return this.search?.denial;
  }

  /** Resolves once a node has answered or each address has failed. The search goes on after a failure. */
  find(rebalancing: boolean = false): Promise<void> {
    const { search } = this;
    if (search?.rebalancing && !rebalancing) {
      search.rebalancing = false;
      search.untried = this.addresses.length;
      this.attempt(search);
    }
    if (search) return search.done;
    if (this.closed) return Promise.resolve();
    this.retry?.cancel();
    let finish = (): void => {};
    const done = new Promise<void>((resolve) => {
      finish = resolve;
    });
    const untried = Math.max(this.addresses.length, rebalancing ? REBALANCE_TRIES : 0);
    this.search = { attempts: new Map(), untried, rebalancing, stagger: undefined, done, finish };
    this.attempt(this.search);
    return done;
  }

  async apply(steps: readonly Step[], startedAt: number): Promise<Verdict[]> {
    const late: Request['late'] = (stream, { verdicts }) => this.undo(stream, steps, decodeVerdicts(verdicts!));
    return decodeVerdicts((await this.request({ batch: encodeBatch(steps), late }, startedAt)).verdicts!);
  }

  async report(report: Report): Promise<ReportResponse> {
    return (await this.request({ report: this.sign(report) }, this.clock.now())).report!;
  }

  close(): void {
    this.closed = true;
    this.down = true;
    this.retry?.cancel();
    this.endSearch();
    this.stream?.retire(0);
    this.stream = undefined;
  }

  /** Refunds a batch whose answer came too late. This client has decided its checks alone, and will charge those it admitted. */
  private undo(stream: Stream, steps: readonly Step[], verdicts: readonly Verdict[]): void {
    const settlements: Settlement[] = [];
    forEachCharge(steps, verdicts, ({ limit: { rule, terms }, key }, charged, { at, degraded }) => {
      if (!degraded) settlements.push({ rule, key, charged, chargedAt: at, cost: 0, id: '', renew: false, terms });
    });
    if (settlements.length > 0) stream.request({ report: this.sign({ settlements }) }, LINGER_MS).catch(() => {});
  }

  private request(request: Request, startedAt: number): Promise<SyncResponse> {
    const leftMs = this.timeoutMs - this.deadlines.since(startedAt);
    if (this.stream) {
      if (leftMs > 0) return this.stream.request(request, leftMs);
      // The call has spent its time waiting for a renewal that never came.
      return Promise.reject(new WeirError('unavailable', `${this.stream.address} did not answer in time`));
    }
    if (this.down) return Promise.reject(this.lastError ?? new WeirError('unavailable', 'no node has answered yet'));
    return this.deadlines.within(Math.max(0, leftMs), 'the cluster', this.find(), this.timeoutMs).then(
      () => this.request(request, startedAt),
      (error) => {
        this.down = this.stream === undefined;
        throw error;
      },
    );
  }

  private attempt(search: Search): void {
    search.stagger?.cancel();
    if (search.untried === 0) return;
    search.untried--;
    this.next = (this.next + 1) % this.addresses.length;
    const { transport, clock, deadlines, timeoutMs, events } = this;
    const stream = new Stream(this.addresses[this.next]!, this.client, transport, clock, deadlines, timeoutMs, events);
    search.attempts.set(
      stream,
      this.attemptDeadlines.start(ATTEMPT_MS, () => stream.end(new Error('no answer'))),
    );
    search.stagger = this.clock.after(STAGGER_MS, () => this.attempt(search)).keepAlive(false);
  }

  private pushed(stream: Stream, message: SyncResponse): void {
    const first = this.search?.attempts.has(stream);
    const previous = this.stream;
    if (first) {
      const objection = this.objectionTo(message);
      if (objection) {
        stream.end(new Error(objection));
        return;
      }
      this.stream = stream;
      this.channel = message.takesTickets
        ? { send: (tickets) => stream.request({ tickets }, this.timeoutMs) }
        : undefined;
      this.next = this.addresses.indexOf(stream.address);
      this.down = false;
      this.suspect = false;
      this.failures = 0;
      this.endSearch();
    }
    if (stream !== this.stream) {
      // These have been charged, whichever stream tells of them.
      if (message.turns) this.listener.push({ turns: message.turns });
      return;
    }
    if (message.rules !== '' || message.ruleChanges) this.learn(message);
    this.listener.push(message);
    // Only now, since the listener takes its tickets off that stream.
    if (first) previous?.retire(LINGER_MS);
    if (message.move) this.find();
    else if (message.crowded && !first) this.find(true);
  }

  /** A node with no etcd revision for its rules sends 0. If they are the same rules, the known revision stays. */
  private learn(message: SyncResponse): void {
    const { rules, rulesRevision, rulesDigest } = message;
    const known = { rules, rulesRevision, rulesDigest };
    if (rulesRevision > 0 || !this.knows(known)) this.known = known;
  }

  /** A push of changes has no whole text, so the digest then says which rules these are. */
  private knows({ rules, rulesDigest }: Pick<SyncResponse, 'rules' | 'rulesDigest'>): boolean {
    return (
      (rules !== '' && rules === this.known.rules) || (rulesDigest !== '' && rulesDigest === this.known.rulesDigest)
    );
  }

  /** Why not to take the node that sent this first message. */
  private objectionTo(message: SyncResponse): string | undefined {
    const { crowded, complete, rulesRevision } = message;
    if (this.search?.rebalancing && (crowded || !complete)) return 'it is no better than the present node';
    const older = !complete && rulesRevision < this.known.rulesRevision && !this.knows(message);
    return older ? 'it is out of touch with etcd, and has older rules' : undefined;
  }

  private ended(stream: Stream, error: WeirError): void {
    const search = this.search;
    if (stream === this.stream) {
      this.lastError = error;
      this.stream = undefined;
      this.find();
    } else if (search?.attempts.has(stream)) {
      this.lastError = error;
      if (error.code === 'unauthenticated') search.denial = error;
      search.attempts.get(stream)!();
      search.attempts.delete(stream);
      this.attempt(search);
      if (search.attempts.size === 0) this.foundNothing(search);
    }
  }

  private foundNothing({ denial }: Search): void {
    this.endSearch();
    if (this.stream && !this.suspect) return;
    const silent = this.stream;
    this.stream = undefined;
    this.down = true;
    silent?.retire(LINGER_MS);
    const ceiling = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** this.failures++);
    this.retry = this.clock.after((ceiling * (1 + this.clock.random())) / 2, () => this.find()).keepAlive(false);
    if (denial) this.listener.denied(denial);
  }

  private endSearch(): void {
    const search = this.search;
    if (search === undefined) return;
    this.search = undefined;
    search.stagger?.cancel();
    for (const [stream, cancel] of search.attempts) {
      cancel();
      if (stream !== this.stream) stream.end();
    }
    search.finish();
  }
}
