// The claims of the recipe "Keep to a third party's rate from many workers", on the rule that the page gives.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { embed } from '../../server/index.js';

const CALLS = 60;
const recipe = parse(/^ {2}mail: (.*)$/m.exec(readFileSync('docs/recipes.md', 'utf8'))[1]);

/** When each call leaves, in order. Five workers send at once, and again after the key has been idle. */
async function departures(mail): Promise<number[]> {
  const weir = await embed({ limits: { mail } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  const workers = Array.from({ length: 5 }, () => weir.connect());
  const times = [];
  let now = 0;
  for (const wave of [1, 2]) {
    for (let i = 0; i < CALLS / 2; i++) {
      workers[i % 5].acquire('mail', '', { maxWaitMs: 30_000 }).then(({ allowed }) => allowed && times.push(now));
    }
    await weir.advance(0);
    while (now < wave * 5000) {
      now++;
      await weir.advance(1);
    }
  }
  expect(times).toHaveLength(CALLS);
  return times;
}

/** The most arrivals in any sliding second, when the network holds up each call by `delayOf` its time of leaving. */
function busiestSecond(times: number[], delayOf: (time: number) => number): number {
  const arrivals = times.map((time) => time + delayOf(time));
  return Math.max(...arrivals.map((start) => arrivals.filter((at) => at >= start && at < start + 1000).length));
}

/** The worst that a jitter can do: the calls up to some moment are slow, and those after it are quick. */
function worstSecond(times: number[], jitterMs: number): number {
  return Math.max(...times.map((last) => busiestSecond(times, (time) => (time <= last ? jitterMs : 0))));
}

test('a plain window keeps its limit as calls leave, but a little jitter brings two clumps into one second', async () => {
  const times = await departures({ limit: 10, per: '1s' });
  expect(worstSecond(times, 0)).toBe(10);
  expect(worstSecond(times, 50)).toBeGreaterThanOrEqual(19);
});

test('a leaky bucket with no margin is one call over', async () => {
  expect(worstSecond(await departures({ ...recipe, per: '1s' }), 50)).toBe(11);
});

test('the recipe keeps to 10 in every second within its margin, and goes over one call at a time past it', async () => {
  const times = await departures(recipe);
  expect(worstSecond(times, 0)).toBe(10);
  expect(worstSecond(times, 99)).toBe(10);
  expect(worstSecond(times, 200)).toBe(11);
  expect(worstSecond(times, 300)).toBe(12);
});
