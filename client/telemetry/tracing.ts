// Weir in the caller's OpenTelemetry trace. Keys are left out: they may be secrets, and traces are often sent far.
//
// Every copy of @opentelemetry/api in a process shares its provider through one global. Reading that, in place of an
// import, works whether or not the package is installed, and in a bundle.
import type { Attributes, ContextManager, Span, SpanStatusCode, TracerProvider } from '@opentelemetry/api';
import type { Decision } from '../../core/limits/decision.js';
import type { Refusal } from './refusal.js';

const API: unique symbol = Symbol.for('opentelemetry.js.api.1');
const ACTIVE_SPAN = Symbol.for('OpenTelemetry Context Key SPAN');
const ERROR: SpanStatusCode = 2;

const shared = globalThis as { [API]?: { trace?: TracerProvider; context?: ContextManager } };

/** Whether the process has a tracer provider. The other functions here do nothing without one. */
export function isTracing(): boolean {
  return shared[API]?.trace !== undefined;
}

function activeSpan(): Span | undefined {
  return shared[API]?.context?.active().getValue(ACTIVE_SPAN) as Span | undefined;
}

function attributesOf({ allowed, rule, reason, retryAfterMs }: Decision | Refusal): Attributes {
  const attributes = { 'weir.allowed': allowed, 'weir.rule': rule, 'weir.reason': reason };
  return retryAfterMs ? { ...attributes, 'weir.retry_after_ms': retryAfterMs } : attributes;
}

/** An error's message may hold a key, so only its kind is told. */
function fail(span: Span, error: unknown): void {
  const { code, name } = Object(error) as { code?: unknown; name?: unknown };
  span.setAttribute('error.type', [code, name].find((each) => typeof each === 'string') ?? '_OTHER');
  span.setStatus({ code: ERROR });
}

/** Marks a refusal on the active span. */
export function traceRefusal(decision: Decision | Refusal): void {
  if (!decision.allowed) activeSpan()?.addEvent('weir.refused', attributesOf(decision));
}

/** Marks on the active span that an attempt of `protect` has failed. */
export function traceFailure(attempt: number, reason: string): void {
  activeSpan()?.addEvent('weir.attempt_failed', { 'weir.attempt': attempt, 'weir.reason': reason });
}

/** Marks on the active span that a fallback answers. */
export function traceFallback(reason: string): void {
  activeSpan()?.addEvent('weir.fallback', { 'weir.reason': reason });
}

/** Adds the span of a wait that began at `startTime`, in Unix ms, and has just ended. */
function traceWait(startTime: number, outcome: { decision: Decision } | { error: unknown }): void {
  const span = shared[API]?.trace?.getTracer('weir').startSpan('weir.wait', { startTime });
  if (span === undefined) return;
  if ('error' in outcome) fail(span, outcome.error);
  else span.setAttributes(attributesOf(outcome.decision));
  span.end();
}

/** Runs a `protect` in a span of its own, which is the parent of whatever its function traces. */
export function traceProtect<T>(breaker: string, call: { start(): Promise<T> }): Promise<T> {
  const tracer = shared[API]?.trace?.getTracer('weir');
  if (tracer === undefined) return call.start();
  return tracer.startActiveSpan(
    `weir.protect ${breaker}`,
    { attributes: { 'weir.breaker': breaker } },
    async (span) => {
      try {
        return await call.start();
      } catch (error) {
        fail(span, error);
        throw error;
      } finally {
        span.end();
      }
    },
  );
}

/** Knows which keys have a leaky bucket, whose admissions are held back with no `maxWaitMs`. */
interface Pacing {
  paces(checks: readonly Decision[]): boolean;
}

function traceMade(decision: Decision | undefined, startTime: number, waits: boolean, pacing: Pacing): void {
  if (decision === undefined) return;
  if (waits || (decision.allowed && pacing.paces(decision.checks ?? [decision]))) traceWait(startTime, { decision });
  traceRefusal(decision);
}

/** Traces a decision that is on its way. `waits` says that its caller would wait for tokens. */
export async function traceDecision(deciding: Promise<Decision>, waits: boolean, pacing: Pacing): Promise<Decision> {
  const startTime = Date.now();
  try {
    const decision = await deciding;
    traceMade(decision, startTime, waits, pacing);
    return decision;
  } catch (error) {
    if (waits) traceWait(startTime, { error });
    throw error;
  }
}

export function traceGate<Answer extends { readonly decision: Decision | undefined }>(
  answer: Answer | Promise<Answer>,
  pacing: Pacing,
): Answer | Promise<Answer> {
  if (!(answer instanceof Promise)) {
    if (answer.decision) traceRefusal(answer.decision);
    return answer;
  }
  const startTime = Date.now();
  return answer.then((made) => {
    traceMade(made.decision, startTime, false, pacing);
    return made;
  });
}
