import type { Logger } from 'pino';
import { checkLength, invalid, MAX_BATCH } from '../../../core/input.js';
import type { Answer, Answers, Call, Calls } from '../../../proto/gen/weir/v1/limiter.js';
import { Outbox } from '../../../runtime/outbox.js';
import type { Caller } from '../../access/caller.js';
import type { Engine } from '../../engine/engine.js';
import { late } from '../../store/before-deadline.js';
import { publicError } from '../../support/public-error.js';
import { ThinCall } from './call.js';

const MAX_CHECKS_IN_ALL = 4 * MAX_BATCH;

/** A gate counts as one. */
export function checksIn({ calls }: Calls): number {
  return calls.reduce((sum, { acquire }) => sum + (acquire?.checks.length || 1), 0);
}

/** Decides the calls of one thin client's stream. */
export class ThinCalls {
  private readonly held = new Map<number, ThinCall>();
  private readonly outbox: Outbox<[ThinCall, Answer]>;
  private readonly releases = new Set<Promise<unknown>>();
  private ending = false;
  private closed = false;

  /** `push` sends the answers of held calls. */
  constructor(
    private readonly engine: Engine,
    private readonly log: Logger,
    push: (answers: Answers) => void,
  ) {
    const send = (done: [ThinCall, Answer][]): void => {
      const answers = done.filter(([call]) => this.isAwaited(call)).map(([, answer]) => answer);
      if (answers.length > 0) push({ answers, held: [] });
    };
    this.outbox = new Outbox(engine.view.localClock, send, MAX_BATCH);
  }

  /** `notAfter` is as in `SyncRequest`. If this rejects, nothing stays charged. */
  async answer(request: Calls, notAfter: number, caller: Caller, client: string): Promise<Answers> {
    checkLength(request.calls.length, 'calls', MAX_BATCH);
    checkLength(checksIn(request), 'checks', MAX_CHECKS_IN_ALL);
    const ids = request.calls.map(({ id }) => id);
    if (new Set(ids).size < ids.length || ids.some((id) => id === 0 || this.held.has(id)))
      throw invalid('each open call needs an id of its own');
    if (request.calls.length > 0 && this.isLate(notAfter)) throw late();
    if (this.releases.size > 0) await Promise.all(this.releases);
    const prompt: ThinCall[] = [];
    const waiting: ThinCall[] = [];
    for (const each of request.calls) {
      const call = new ThinCall(each, this.engine, caller, client);
      (this.mayWait(each) ? waiting : prompt).push(call);
    }
    const answers = await Promise.all(prompt.map((call) => call.answer(this.fail)));
    // Only now, so that none is charged if the request turns out late.
    if (!this.closed && !(prompt.length > 0 && this.isLate(notAfter)))
      return { answers, held: waiting.map((call) => this.hold(call)) };
    // The client decides these itself, and writes back what it admits.
    for (const call of prompt) this.undo(call);
    throw late();
  }

  /** Later calls wait for this, so that none is refused for want of a permit that its client has released. */
  waitFor(release: Promise<unknown>): void {
    const forget = (): boolean => this.releases.delete(done);
    const done: Promise<unknown> = release.then(forget, forget);
    this.releases.add(done);
  }

  cancel(ids: Iterable<number>): void {
    for (const id of ids) {
      this.held.get(id)?.cancel();
      this.held.delete(id);
    }
  }

  /** The stream is about to end, so the client must send its held calls again on another. */
  stopWaiting(): void {
    this.ending = true;
    this.cancel(this.held.keys());
  }

  /** No further answer can be sent. */
  close(): void {
    this.closed = true;
    this.stopWaiting();
  }

  private isLate(notAfter: number): boolean {
    return notAfter > 0 && this.engine.view.localClock.now() > notAfter;
  }

  private mayWait({ acquire, gate }: Call): boolean {
    const { client } = this.engine;
    if (gate) return client.policiesPace;
    return acquire !== undefined && !acquire.peek && (Boolean(acquire.maxWaitMs) || client.paces(acquire.checks));
  }

  private hold(call: ThinCall): number {
    if (this.ending) return call.id;
    this.held.set(call.id, call);
    call.answer(this.fail).then((answer) => this.outbox.add([call, answer]));
    return call.id;
  }

  /** Takes a call that has its answer off the list. One that was cancelled meanwhile is refunded. */
  private isAwaited(call: ThinCall): boolean {
    if (this.held.get(call.id) === call) return this.held.delete(call.id);
    this.undo(call);
    return false;
  }

  private undo(call: ThinCall): void {
    call.undo().catch((error) => this.log.warn({ err: error }, 'could not give back what a late call took'));
  }

  private readonly fail = (id: number, error: unknown): Answer => {
    const cancelled = (error as Error | undefined)?.name === 'AbortError';
    const { code, message } = cancelled ? { code: 'cancelled', message: '' } : publicError(error, this.log);
    return { id, fault: { code, message } };
  };
}
