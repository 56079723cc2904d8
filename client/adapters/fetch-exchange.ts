import type { IncomingMessage, ServerResponse } from 'node:http';
import { whenOver } from './node-messages.js';

/** What @hono/node-server gives a handler beside its request. */
export type Bindings = { incoming?: IncomingMessage; outgoing?: ServerResponse } | undefined;

/** Chunks read ahead of the caller, as a socket's buffer would. A short body thus ends even if nobody reads it. */
const READ_AHEAD = 4;

/** One call of a Fetch-style handler. With no Node response to follow, it follows the handler, the body and the signal. */
export class Exchange<A> {
  private readonly onAnswered: (() => void)[] = [];
  private readonly onSent: (() => void)[] = [];
  private sending = false;
  /** Hears of the handler's response, if it gives one. */
  onResponse: ((response: Response) => void) | undefined;

  constructor(
    private readonly request: Request,
    readonly args: A,
    private readonly bindings: Bindings,
  ) {}

  whenOver(done: () => void): void {
    this.listen(this.onAnswered, done);
  }

  whenSent(done: () => void): void {
    this.listen(this.onSent, done);
  }

  /** The body to send in place of the response's own, if something waits for its end. */
  follow(response: Response): ReadableStream | undefined {
    this.onResponse?.(response);
    // The body of an answer to HEAD is dropped unread.
    if (this.onSent.length === 0 || this.request.method === 'HEAD' || response.body === null) return undefined;
    const end = (): void => this.handleEvent();
    const { readable, writable } = new TransformStream({ flush: end }, undefined, { highWaterMark: READ_AHEAD });
    this.sending = true;
    response.body.pipeTo(writable).catch(end);
    return readable;
  }

  /** The handler has answered or thrown. */
  answered(): void {
    if (this.sending) for (const done of this.onAnswered.splice(0)) done();
    else this.handleEvent();
  }

  /** Ends the exchange. The signal calls it by this name. */
  handleEvent(): void {
    if (this.onAnswered.length + this.onSent.length === 0) return;
    this.request.signal.removeEventListener('abort', this);
    for (const done of [...this.onAnswered.splice(0), ...this.onSent.splice(0)]) done();
  }

  private listen(listeners: (() => void)[], done: () => void): void {
    const outgoing = this.bindings?.outgoing;
    if (outgoing) whenOver(outgoing, done);
    else if (this.request.signal.aborted) done();
    else {
      listeners.push(done);
      this.request.signal.addEventListener('abort', this);
    }
  }
}
