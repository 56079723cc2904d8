import { PEEK, requestEnd, type Step, step } from '../../core/limits/step.js';

/**
 * The same steps, with peeks for all of a request that has a key which is shut out. A shadow rule stops no request, so
 * only its own step becomes a peek. A peek does not note a mark as told, so clear `crossed` in its verdict.
 */
export function withPeeksFor(steps: readonly Step[], isShutOut: (index: number) => boolean): Step[] {
  const sent = [...steps];
  for (let start = 0, end = 0; start < steps.length; start = end) {
    end = requestEnd(steps, start);
    let refused = false;
    for (let i = start; i < end; i++) refused ||= isShutOut(i) && !steps[i]!.limit.shadow;
    for (let i = start; i < end; i++) {
      const { limit, key, cost, maxDelayMs, joined } = steps[i]!;
      if (refused || isShutOut(i)) sent[i] = step(limit, key, PEEK, cost, maxDelayMs, joined);
    }
  }
  return sent;
}
