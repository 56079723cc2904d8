import { chunksOf } from './chunks.js';

export interface Tenant {
  name: string;
  priority: string;
  /** Each makes one call after another. */
  callers: number;
  maxTokens: number;
}

export interface Traffic {
  tenant: Tenant;
  tokens: number;
  /** From each call's start to the start of its answer. */
  waitsMs: number[];
  failed: number;
}

const PROMPT = 'why '.repeat(50).trim();

/** Spreads a tenant's callers over the workers. At the signal they hang up, whether they wait or read. */
export async function call(workers: string[], tenant: Tenant, signal: AbortSignal): Promise<Traffic> {
  const traffic: Traffic = { tenant, tokens: 0, waitsMs: [], failed: 0 };
  const headers = { Authorization: `Bearer ${tenant.name}-key` };
  const body = JSON.stringify({ prompt: PROMPT, maxTokens: tenant.maxTokens });

  async function complete(worker: string): Promise<void> {
    const start = performance.now();
    const response = await fetch(`${worker}/completions`, { method: 'POST', headers, body, signal });
    if (!response.ok) throw new Error(await response.text());
    traffic.waitsMs.push(performance.now() - start);
    let counted = 0;
    for await (const chunk of chunksOf(response)) {
      if ('error' in chunk) throw new Error(String(chunk.error));
      traffic.tokens += chunk.usage - counted;
      counted = chunk.usage;
    }
  }

  async function caller(index: number): Promise<void> {
    while (!signal.aborted) {
      await complete(workers[index % workers.length]!).catch(() => {
        if (!signal.aborted) traffic.failed++;
      });
    }
  }

  await Promise.all(Array.from({ length: tenant.callers }, (_, index) => caller(index)));
  return traffic;
}
