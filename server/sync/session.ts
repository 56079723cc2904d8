import type { WeirError } from '../../core/error.js';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import {
  type Answers,
  LimiterServiceService,
  type SyncRequest,
  type SyncResponse,
  type Turns,
} from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { TicketChannel } from '../../wire/tickets.js';
import type { SyncEnd } from '../../wire/transport.js';
import type { Caller } from '../access/caller.js';
import type { Grant } from '../access/grant.js';
import { checkRequest } from '../access/methods.js';
import { pushFor } from '../access/pushes.js';
import type { ThinCalls } from './thin/calls.js';

/** The node's end of a stream. A transport that can make its client wait has `pause` and `resume`. */
export interface NodeEnd extends SyncEnd<SyncResponse> {
  /** The client has asked for `ruleChanges` in place of whole rules. */
  readonly takesChanges?: boolean;
  /** It has asked for a `summary` in place of either. */
  readonly thin?: boolean;
  pause?(): void;
  resume?(): void;
}

export type Fields = Partial<SyncResponse>;

export interface Host {
  /** Never rejects. */
  answer(request: SyncRequest, session: Session): Promise<Fields>;
  openTickets(client: () => string, onTurns: (turns: Turns) => void): TicketChannel & { close(): void };
  openCalls(onAnswers: (answers: Answers) => void): ThinCalls;
  /** The whole pushed state as it stands now: rules, breakers, bans and pauses. */
  state(thin: boolean): Fields;
}

/** The node stops reading a stream that has this many requests being served or messages not yet taken by the client. */
const MAX_BACKLOG = 64;
/** Past this many unread pushes, the rest are skipped, and the client gets the whole state when it reads again. */
const MAX_UNREAD = 16;
const FIRST_NUDGE_MS = 1000;
const LONGEST_NUDGE_MS = 300_000;

/** One client's `Sync` stream. */
export class Session {
  private backlog = 0;
  private unread = 0;
  /** Pushes have been skipped; see `MAX_UNREAD`. */
  private behind = false;
  private open = true;
  private ending = false;
  private nudges = 0;
  private nudgeAt = 0;
  /** The client's place in the fleet as last pushed, so that only a change is. */
  fleet = '';
  /** Of a limited token, as it stands now. */
  private grant: Grant | undefined;
  readonly tickets: ReturnType<Host['openTickets']>;
  readonly calls: ThinCalls;
  private readonly unwatch: (() => void) | undefined;

  /** `client` is the tenant of calls that name none. It is unique in the cluster, and stands in until the client tells its own. */
  constructor(
    public client: string,
    private readonly stream: NodeEnd,
    private readonly host: Host,
    readonly caller: Caller,
    private readonly clock: Clock,
  ) {
    this.grant = caller.grant;
    // Unlike other pushes, these are never skipped: they have been charged.
    const tell = (fields: Fields): void => {
      this.backlog++;
      this.write({ id: 0, ...fields });
    };
    this.tickets = host.openTickets(
      () => this.client,
      (turns) => tell({ turns }),
    );
    this.calls = host.openCalls((answers) => tell({ answers }));
    this.unwatch = caller.watch?.((grant) => this.regrant(grant));
  }

  get takesChanges(): boolean {
    return this.stream.takesChanges === true;
  }

  get thin(): boolean {
    return this.stream.thin === true;
  }

  /** Who calls, with a limited token's rights as they stand now. */
  get currentCaller(): Caller {
    return this.grant === this.caller.grant ? this.caller : { ...this.caller, grant: this.grant };
  }

  async serve(request: SyncRequest): Promise<void> {
    if (!this.open) return;
    if (++this.backlog >= MAX_BACKLOG) this.stream.pause?.();
    const refusal = this.refusalOf(request);
    const client = request.client || request.report?.client;
    if (client && !refusal && client.length <= MAX_KEY_LENGTH) this.client = client;
    this.write(refusal ?? (await this.host.answer(request, this)));
  }

  /** The stream has ended, so nothing more is served or written. */
  closed(): void {
    this.open = false;
    this.tickets.close();
    this.calls.close();
    this.unwatch?.();
  }

  /** Ends the stream once its requests are answered. */
  end(): void {
    this.ending = true;
    this.tickets.close();
    this.calls.stopWaiting();
    if (this.backlog === 0) this.close();
  }

  push(all: Fields): void {
    const fields = this.grant ? pushFor(this.grant, all) : all;
    if (fields === undefined) return;
    this.behind ||= this.unread >= MAX_UNREAD;
    if (this.behind) return;
    this.backlog++;
    this.unread++;
    this.write(fields);
  }

  /** Asks the client to look for a quieter node. One that stays is asked ever less often. False if it is too soon. */
  nudge(now: number): boolean {
    if (now < this.nudgeAt) return false;
    this.nudgeAt = now + Math.min(LONGEST_NUDGE_MS, FIRST_NUDGE_MS * 2 ** this.nudges++);
    this.push({ crowded: true });
    return true;
  }

  forgetNudges(): void {
    this.nudges = this.nudgeAt = 0;
  }

  private refusalOf(request: SyncRequest): Fields | undefined {
    try {
      if (this.grant) checkRequest(this.grant, LimiterServiceService.sync.path, request);
      return undefined;
    } catch (error) {
      const { code, message } = error as WeirError;
      return { id: request.id, fault: { code, message } };
    }
  }

  /** A client whose token is revoked learns why when it comes back. */
  private regrant(grant: Grant | undefined): void {
    if (grant === undefined) {
      this.close();
      return;
    }
    this.grant = grant;
    this.push(this.host.state(this.thin));
  }

  private close(): void {
    if (!this.open) return;
    this.open = false;
    this.stream.close();
  }

  private write(fields: Fields): void {
    if (!this.open) return;
    const blank = {
      id: 0,
      rules: '',
      rulesRevision: 0,
      rulesDigest: '',
      move: false,
      crowded: false,
      complete: false,
      breakers: [],
      bans: [],
      pauses: [],
      time: this.clock.now(),
    };
    this.stream.write(Object.assign(blank, fields), () => {
      if (fields.id === undefined && --this.unread === 0 && this.behind) {
        this.behind = false;
        this.fleet = '';
        this.push(this.host.state(this.thin));
      }
      if (--this.backlog < MAX_BACKLOG / 2) this.stream.resume?.();
      if (this.ending && this.backlog === 0) this.close();
    });
  }
}
