// Unary calls that are answered straight from their HTTP/2 stream, at half of what grpc-js costs.

import type { Http2Session, IncomingHttpHeaders, ServerHttp2Stream, ServerStreamResponseOptions } from 'node:http2';
import { type MethodDefinition, status } from '@grpc/grpc-js';
import { LONGEST_TIMER_MS } from '../../../runtime/deadline.js';
import { framed, PREFIX_BYTES } from '../../../wire/grpc-frame.js';
import type { Caller } from '../../access/caller.js';
import { withinGrant } from '../../access/methods.js';
import { endWithStatus, GRPC_CONTENT_TYPE, isOpen, timeoutOf } from '../../support/grpc-stream.js';
import { type AuthInterceptor, statusOf } from '../auth-interceptor.js';

/** Holds a full batch of the longest keys. */
export const MAX_MESSAGE_BYTES: number = 4 * 1024 * 1024;
/** A flag for compression, and the length. */
/** Most calls are over by then, and so never need a timer of their own. */
const UNTIMED_MS = 5;
const HEADERS = { ':status': 200, 'content-type': GRPC_CONTENT_TYPE };
const WITH_TRAILERS = { waitForTrailers: true, sendDate: false } as ServerStreamResponseOptions;
const OK = { 'grpc-status': '0' };

/** The part of a grpc-js call that a handler may use. */
export interface UnaryCall<Request> {
  readonly request: Request;
  getDeadline(): Date | number;
  on(event: 'cancelled', listener: () => void): unknown;
}

export interface DirectMethod<Request, Response> {
  readonly definition: MethodDefinition<Request, Response>;
  readonly auth: AuthInterceptor;
  handle(request: Request, call: UnaryCall<Request>, caller: Caller): Promise<Response>;
}

const peers = new WeakMap<Http2Session, string>();

function peerOf(session: Http2Session): string {
  let peer = peers.get(session);
  if (peer === undefined) {
    const { remoteAddress, remotePort } = session.socket;
    peer = remoteAddress ? `${remoteAddress}:${remotePort}` : 'unknown';
    peers.set(session, peer);
  }
  return peer;
}

function ignore(): void {}

function sendOk(this: ServerHttp2Stream): void {
  this.sendTrailers(OK);
}

let untimed: { startTimer(): void }[] = [];

function startTimers(): void {
  const calls = untimed;
  untimed = [];
  for (const call of calls) call.startTimer();
}

/** Its statuses are those of grpc-js. */
class DirectCall<Request, Response> implements UnaryCall<Request> {
  request!: Request;
  private readonly deadline: number;
  private timer: NodeJS.Timeout | undefined;
  private chunks: Buffer[] = [];
  private received = 0;
  /** The message's length with its prefix, once that has come. */
  private expected = 0;
  private ended = false;
  private cancelled: (() => void) | undefined;

  constructor(
    private readonly method: DirectMethod<Request, Response>,
    private readonly stream: ServerHttp2Stream,
    private readonly authorization: string | undefined,
    timeoutMs: number,
  ) {
    this.deadline = Date.now() + timeoutMs;
    if (timeoutMs <= LONGEST_TIMER_MS && untimed.push(this) === 1) setTimeout(startTimers, UNTIMED_MS);
  }

  start(): void {
    this.stream
      .on('data', (chunk: Buffer) => this.read(chunk))
      .on('end', () => this.run())
      .on('close', () => this.cancel());
  }

  startTimer(): void {
    if (this.ended) return;
    const expire = (): void => this.fail(status.DEADLINE_EXCEEDED, 'Deadline exceeded');
    this.timer = setTimeout(expire, Math.max(0, this.deadline - Date.now()));
  }

  getDeadline(): number {
    return this.deadline;
  }

  on(_: 'cancelled', listener: () => void): void {
    if (this.ended) queueMicrotask(listener);
    else this.cancelled = listener;
  }

  private fail(code: status, details: string): void {
    if (!this.ended) endWithStatus(this.stream, code, details);
    this.cancel();
  }

  private cancel(): void {
    if (this.end()) this.cancelled?.();
  }

  /** False if it had ended before. */
  private end(): boolean {
    if (this.ended) return false;
    this.ended = true;
    clearTimeout(this.timer);
    return true;
  }

  private body(): Buffer {
    if (this.chunks.length > 1) this.chunks = [Buffer.concat(this.chunks)];
    return this.chunks[0]!;
  }

  private read(chunk: Buffer): void {
    if (this.ended) return;
    if (this.received === 0) this.chunks = [chunk];
    else this.chunks.push(chunk);
    this.received += chunk.length;
    if (this.received < PREFIX_BYTES) return;
    this.expected ||= PREFIX_BYTES + this.body().readUInt32BE(1);
    const length = this.expected - PREFIX_BYTES;
    if (length > MAX_MESSAGE_BYTES)
      this.fail(status.RESOURCE_EXHAUSTED, `Received message larger than max (${length} vs ${MAX_MESSAGE_BYTES})`);
    else if (this.received > this.expected) this.fail(status.UNIMPLEMENTED, 'Received a second request message');
  }

  private run(): void {
    const { stream, method } = this;
    if (this.ended || !isOpen(stream) || !this.decode()) return;
    try {
      const caller = method.auth.identify(peerOf(stream.session!), this.authorization);
      const handle = (): Promise<Response> => method.handle(this.request, this, caller);
      Promise.resolve(withinGrant(caller, method.definition.path, this.request, handle)).then(
        (response) => this.answer(response),
        (error) => this.reject(error),
      );
    } catch (error) {
      this.reject(error);
    }
  }

  /** If false, the call has failed. */
  private decode(): boolean {
    if (this.expected === 0 || this.received < this.expected) {
      this.fail(status.UNIMPLEMENTED, 'Received no request message');
      return false;
    }
    try {
      this.request = this.method.definition.requestDeserialize(this.body().subarray(PREFIX_BYTES));
      return true;
    } catch {
      this.fail(status.INTERNAL, 'Error deserializing request');
      return false;
    }
  }

  private answer(response: Response): void {
    const { stream } = this;
    if (this.ended || !isOpen(stream)) return;
    try {
      const body = framed(this.method.definition.responseSerialize(response));
      stream.respond(HEADERS, WITH_TRAILERS);
      this.end();
      stream.on('wantTrailers', sendOk).end(body);
    } catch {
      this.fail(status.INTERNAL, 'Error serializing response');
    }
  }

  private reject(error: unknown): void {
    if (this.ended) return;
    const { code, details } = statusOf(error, this.method.auth.log);
    this.fail(code, details);
  }
}

/** Serves the call, unless it is compressed or its headers are wrong. Those are rare, and left to grpc-js. */
export function serveDirectly<Request, Response>(
  method: DirectMethod<Request, Response>,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
): boolean {
  const timeoutMs = timeoutOf(headers);
  const plain = (headers['grpc-encoding'] ?? 'identity') === 'identity';
  if (!plain || Number.isNaN(timeoutMs) || !headers['content-type']?.startsWith('application/grpc')) return false;
  stream.on('error', ignore);
  if (isOpen(stream)) new DirectCall(method, stream, headers.authorization, timeoutMs).start();
  return true;
}
