// One worker of the gateway. Any number of them share the provider's limit, and know nothing of each other.
import { type Context, Hono } from 'hono';
import { stream } from 'hono/streaming';
import type { Decision, Weir } from '../../client/index.js';
import { chunksOf } from './chunks.js';
import type { Completion } from './provider.js';

const RULE = 'model-tokens';
const MODEL = 'large';
const MAX_WAIT_MS = 10_000;
const PROVIDER_TIMEOUT_MS = 60_000;
const MAX_PAUSE_MS = 60_000;
const MAX_TOKENS = 1_000_000;
const ATTEMPTS = 3;

/** By API key. The gateway chooses the priority, since every caller would ask for the highest. */
const ACCOUNTS = new Map([
  ['Bearer acme-key', { tenant: 'acme', priority: 'paid' }],
  ['Bearer globex-key', { tenant: 'globex', priority: 'paid' }],
  ['Bearer indexer-key', { tenant: 'indexer', priority: 'batch' }],
]);

export function gateway(weir: Weir, providerUrl: string): Hono {
  return new Hono()
    .post('/completions', async (c) => {
      const account = ACCOUNTS.get(c.req.header('Authorization') ?? '');
      if (!account) return c.text('unknown API key', 401);
      const completion = await c.req.json().catch(() => undefined);
      if (!isCompletion(completion))
        return c.text(`send JSON with a prompt, and maxTokens from 1 to ${MAX_TOKENS}`, 400);

      // The most that the call should cost, at about four characters a token.
      const cost = Math.ceil(completion.prompt.length / 4) + completion.maxTokens;
      const { signal } = c.req.raw;
      let pauseMs = 0;
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        // A caller that hangs up while it waits leaves the line, and is not charged.
        const turn = await weir.acquire(RULE, MODEL, { ...account, cost, maxWaitMs: MAX_WAIT_MS, signal });
        if (turn.retryAfterMs === undefined) return c.text(`${cost} tokens are more than one call may take`, 413);
        if (!turn.allowed) return tryLater(c, turn.retryAfterMs);

        const response = await callProvider(providerUrl, completion);
        if (response?.ok) return relay(c, response, weir, turn);

        // Pause before the refund, or the tokens would go straight to the next in line.
        const limited = response?.status === 429;
        if (limited) {
          pauseMs = pauseAskedBy(response);
          await weir.pause(RULE, MODEL, pauseMs);
        }
        await Promise.all([weir.settle(turn, 0), response?.body?.cancel()]);
        if (!limited) return c.text('the provider failed', 502);
      }
      return tryLater(c, pauseMs);
    })
    .onError((error, c) => {
      if (!c.req.raw.signal.aborted) console.error(error);
      return c.text('the gateway failed', 500);
    });
}

/** Streams the answer through, and settles at the last usage that the provider reported, however the stream ends. */
function relay(c: Context, response: Response, weir: Weir, turn: Decision): Response {
  c.header('Content-Type', 'application/x-ndjson');
  return stream(c, async (answer) => {
    let usage = 0;
    try {
      for await (const chunk of chunksOf(response)) {
        usage = chunk.usage;
        if (c.req.raw.signal.aborted) break;
        await answer.writeln(JSON.stringify(chunk));
      }
    } catch {
      await answer.writeln(JSON.stringify({ error: 'the provider failed' }));
    } finally {
      await weir.settle(turn, usage);
    }
  });
}

/** It is not given the caller's signal: the prompt is charged on arrival, and only the first chunk says how much. */
function callProvider(url: string, { prompt, maxTokens }: Completion): Promise<Response | undefined> {
  const body = JSON.stringify({ prompt, maxTokens });
  const signal = AbortSignal.timeout(PROVIDER_TIMEOUT_MS);
  return fetch(`${url}/completions`, { method: 'POST', body, signal }).catch(() => undefined);
}

function pauseAskedBy(response: Response): number {
  const seconds = Number(response.headers.get('Retry-After'));
  return seconds > 0 ? Math.min(Math.ceil(seconds * 1000), MAX_PAUSE_MS) : 1000;
}

function tryLater(c: Context, ms: number): Response {
  return c.text('the model is busy', 429, { 'Retry-After': String(Math.ceil(ms / 1000)) });
}

function isCompletion(body: Partial<Completion> | null | undefined): body is Completion {
  const { prompt, maxTokens = 0 } = body ?? {};
  return typeof prompt === 'string' && Number.isInteger(maxTokens) && maxTokens >= 1 && maxTokens <= MAX_TOKENS;
}
