// The thin clients, on the scripts that the Node SDK's transcripts were recorded from.
import { describe, expect, onTestFinished, test } from 'vitest';
import { NAMES, read } from '../conformance/files.js';
import { Player } from '../conformance/player.js';
import { authorOf, type Step } from '../conformance/transcript.js';
import { DRIVERS, Driver, type Language } from './driver.js';
import { normal } from './told.js';

/** Of a run of steps: what the application was told, and when, and the checks that no node was asked about. */
function outline(steps: { at: number; step: Step }[]) {
  const told: Step[] = [];
  const local = new Set<number>();
  let calls = 0;
  let script: Step = {};
  let estimated: string[] = [];
  for (const { at, step } of steps) {
    if (!authorOf(step)) script = step;
    if (step.call) estimated = step.estimated ?? [];
    if (step.call?.acquire) calls++;
    // Only a node knows a thin client's plans.
    if (step.call?.acquire && !step.call.acquire.plan) local.add(calls);
    const { batch, tickets, calls: sent } = step.client ?? {};
    if (script.call?.acquire && (batch || tickets?.ids || sent?.calls)) local.delete(calls);
    if (!step.told || step.told.transition) continue;
    const each = normal(step.told, estimated);
    if (estimated.includes('headers')) each.headers = { 'retry-after': each.headers['retry-after'] };
    told.push({ at, ...each });
  }
  return { told, local: [...local] };
}

describe.for(Object.keys(DRIVERS) as Language[])('the %s client', (language) => {
  test.for(NAMES)('follows %s', async (name) => {
    const transcript = read(name);
    const player = new Player(transcript, ['client', 'node'], (surroundings) => {
      const driver = new Driver(language, surroundings);
      onTestFinished(() => driver.close());
      return driver;
    });
    const [recorded, played] = [[], []] as { at: number; step: Step }[][];
    await player.play({ rules: transcript.rules });
    for (const step of transcript.steps) {
      recorded.push({ at: player.time.now, step });
      if (authorOf(step)) continue;
      played.push({ at: player.time.now, step });
      await player.play(step);
      played.push(...player.done.splice(0));
    }
    // To see what crossed the wire: SHOW=1 npx vitest run --config test/interop/vitest.config.js -t 'go.*lease'
    if (process.env.SHOW) console.log(played.map(({ at, step }) => `${at} ${JSON.stringify(step)}`).join('\n'));
    const [expected, actual] = [outline(recorded), outline(played)];
    expect(actual.told).toEqual(expected.told);
    expect(actual.local).toEqual(expect.arrayContaining(expected.local));
  });
});
