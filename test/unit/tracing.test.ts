// Weir in a trace, as the real OpenTelemetry SDK records it.
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { type EmbeddedWeir, embed } from '../../server/index.js';
import { request } from '../rig/gate.js';

const RULES = {
  limits: {
    once: { limit: 1, per: '1s' },
    paced: { algorithm: 'leaky-bucket', limit: 1, per: '1s', burst: 5 },
  },
  breakers: { db: { consecutiveFailures: 1 }, model: { limit: 'once' } },
  policies: { site: { trustedProxies: 'none', deny: ['198.51.100.0/24'], limits: [{ rule: 'once', by: 'ip' }] } },
};

const exporter = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
let weir: EmbeddedWeir;

beforeEach(async () => {
  // A provider may be registered after the client is made.
  weir = await embed(RULES, { clock: 'manual' });
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(provider);
});

afterEach(async () => {
  await weir.close();
  trace.disable();
  context.disable();
  exporter.reset();
});

const inSpan = (name, run) =>
  provider.getTracer('app').startActiveSpan(name, async (span) => {
    await run();
    span.end();
  });
const named = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
const eventsOf = (span) => span.events.map(({ name, attributes }) => `${name} ${attributes['weir.reason']}`);
const isChild = (span, parent) => span.parentSpanContext?.spanId === parent.spanContext().spanId;

test('a refusal is an event on the span of its own caller, with no key, and an admission adds nothing', async () => {
  await Promise.all(['first', 'second'].map((name) => inSpan(name, () => weir.acquire('once', 'secret'))));
  expect(exporter.getFinishedSpans()).toHaveLength(2);
  expect(named('first')[0].events).toEqual([]);
  expect(named('second')[0].events.map(({ name, attributes }) => [name, attributes])).toEqual([
    [
      'weir.refused',
      { 'weir.allowed': false, 'weir.rule': 'once', 'weir.reason': 'over-limit', 'weir.retry_after_ms': 1000 },
    ],
  ]);
});

test('so is a refusal by tryLocal or by the gate', async () => {
  await inSpan('request', async () => {
    for (let i = 0; i < 3; i++) await weir.gate(request('/'));
    weir.tryLocal('once', '192.0.2.1');
    await weir.gate(request('/', { address: '198.51.100.7' }));
  });
  expect(eventsOf(named('request')[0])).toEqual([...Array(3).fill('weir.refused over-limit'), 'weir.refused denied']);
});

test.each([
  ['for tokens', 'once', { maxWaitMs: 5000 }],
  ['in a leaky bucket', 'paced', undefined],
])('a wait %s is a span', async (_, rule, options) => {
  await weir.acquire(rule);
  exporter.reset();
  const waiting = inSpan('request', () => weir.acquire(rule, '', options));
  await weir.advance('2s');
  await waiting;
  const [wait] = named('weir.wait');
  expect(wait.attributes).toMatchObject({ 'weir.rule': rule, 'weir.allowed': true });
  expect(isChild(wait, named('request')[0])).toBe(true);
});

test('a wait that is cancelled ends as an error', async () => {
  await weir.acquire('once');
  const cancel = new AbortController();
  const waiting = weir.acquire('once', '', { maxWaitMs: 5000, signal: cancel.signal });
  cancel.abort();
  await expect(waiting).rejects.toThrow();
  expect(named('weir.wait')).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, attributes: { 'error.type': 'AbortError' } },
  ]);
});

test('protect is a span, above what its function traces', async () => {
  await inSpan('request', () => weir.protect('model', () => inSpan('query', () => {})));
  const [protect] = named('weir.protect model');
  expect([isChild(protect, named('request')[0]), isChild(named('query')[0], protect)]).toEqual([true, true]);
  expect(protect.status.code).toBe(SpanStatusCode.UNSET);
});

test('its span tells of failures, refusals and fallbacks', async () => {
  const failure = new TypeError('down');
  await expect(weir.protect('db', () => Promise.reject(failure))).rejects.toBe(failure);
  await expect(weir.protect('db', () => 1)).rejects.toMatchObject({ code: 'breaker-open' });
  expect(await weir.protect('db', () => 1, { fallback: () => 2 })).toBe(2);
  expect(named('weir.protect db').map((span) => [span.attributes['error.type'], ...eventsOf(span)])).toEqual([
    ['TypeError', 'weir.attempt_failed failed'],
    ['breaker-open', 'weir.refused breaker-open'],
    [undefined, 'weir.refused breaker-open', 'weir.fallback breaker-open'],
  ]);
});

test('with no provider, nothing is traced', async () => {
  trace.disable();
  expect(await weir.protect('model', () => 1)).toBe(1);
  expect((await weir.acquire('once', '', { maxWaitMs: 1 })).allowed).toBe(false);
  expect(exporter.getFinishedSpans()).toEqual([]);
});
