import { describe, expect, test } from 'vitest';
import { NAMES, read } from './files.js';
import { replay } from './player.js';
import { authorOf, type Step } from './transcript.js';

describe.for(['client', 'node'] as const)('the real %s', (side) => {
  test.for(NAMES)('follows %s', (name) => replay(read(name), side));

  test.for([
    ['does more', () => []],
    ['does less', (step: Step) => [step, step]],
    ['does something else', (step: Step) => [{ [side]: { ...step[side], id: 99 } }]],
    ['acts sooner', (step: Step) => [{ wait: 1 }, step]],
  ] as const)('fails if it %s than is written', async ([, alter]) => {
    const transcript = read('admission');
    const last = transcript.steps.findLast((step) => authorOf(step) === side && step[side]?.id);
    const steps = transcript.steps.flatMap((step) => (step === last ? alter(step) : step));
    await expect(replay({ ...transcript, steps }, side)).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
  });
});
