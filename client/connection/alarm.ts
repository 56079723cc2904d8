import type { WeirError } from '../../core/error.js';
import { type Clock, systemClock } from '../../runtime/clock.js';

const REPEAT_MS = 30_000;

/** Tells the application that the nodes refuse its token: at once, and again for as long as they do. */
export function tokenAlarm(
  onError: ((error: WeirError) => void) | undefined,
  clock: Clock = systemClock,
): (error: WeirError) => void {
  let quietUntil = Number.NEGATIVE_INFINITY;
  return (error) => {
    if (clock.now() < quietUntil) return;
    quietUntil = clock.now() + REPEAT_MS;
    const text = `the Weir nodes refuse this client's token, so every decision follows onFailure: ${error.message}`;
    process.emitWarning(text, 'WeirWarning', 'WEIR_UNAUTHENTICATED');
    // What it throws is the application's own uncaught error, and must not break the search for a node.
    if (onError) clock.afterTick(() => onError(error));
  };
}
