// A stand-in for a model provider. It knows nothing of Weir, and keeps a token bucket of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { Hono } from 'hono';
import { stream } from 'hono/streaming';

const TOKENS_A_SECOND = 10_000;
const BURST = 5000;
const CHUNK_TOKENS = 25;

export interface Completion {
  prompt: string;
  maxTokens: number;
}

/** One line of a streamed answer. `usage` is the call's tokens so far, with the prompt's. */
export interface Chunk {
  text: string;
  usage: number;
}

export class Provider {
  /** How many calls it has answered with 429. */
  refused = 0;
  private tokens = BURST;
  private refilledAt = performance.now();

  readonly app: Hono = new Hono().post('/completions', async (c) => {
    const { prompt, maxTokens } = await c.req.json<Completion>();
    const promptTokens = prompt.split(' ').length;
    const missing = promptTokens - this.available();
    if (missing > 0) {
      this.refused++;
      return c.text('too many tokens', 429, { 'Retry-After': String(Math.ceil(missing / TOKENS_A_SECOND)) });
    }
    this.spend(promptTokens);

    // Like a model, it seldom uses all that it may.
    let left = Math.ceil(maxTokens * (0.5 + Math.random() / 2));
    return stream(c, async (answer) => {
      let usage = promptTokens;
      while (left > 0 && !answer.aborted) {
        const tokens = Math.min(left, CHUNK_TOKENS);
        this.spend(tokens);
        left -= tokens;
        usage += tokens;
        await answer.writeln(JSON.stringify({ text: 'bla '.repeat(tokens), usage } satisfies Chunk));
        await sleep(10);
      }
    });
  });

  /** Takes tokens from the account, even into debt. */
  spend(tokens: number): void {
    this.tokens = this.available() - tokens;
  }

  private available(): number {
    const now = performance.now();
    this.tokens = Math.min(BURST, this.tokens + ((now - this.refilledAt) * TOKENS_A_SECOND) / 1000);
    this.refilledAt = now;
    return this.tokens;
  }
}
