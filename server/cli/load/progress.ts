import { SingleBar } from 'cli-progress';
import type { Results } from './results.js';
import type { Load } from './run.js';

const STEPS = 1000;

/** Draws a bar on standard error, if that is a terminal, until the returned function is called. */
export function showProgress(load: Load, results: Results): () => void {
  const bar = new SingleBar({
    format: '[{bar}] {percentage}%  {calls} calls  {refused} refused  {failed} failed',
    barsize: 24,
    clearOnComplete: true,
    // Otherwise it turns the terminal's wrapping off, and a killed process leaves it so.
    linewrap: true,
  });
  const counts = (): object => ({ calls: results.calls, refused: results.refused, failed: results.failed });
  const startAt = performance.now();
  bar.start(STEPS, 0, counts());
  const timer = setInterval(() => {
    const done = Math.max(results.calls / load.calls, (performance.now() - startAt) / load.durationMs);
    bar.update(Math.floor(STEPS * Math.min(1, done)), counts());
  }, 100);
  return () => {
    clearInterval(timer);
    bar.stop();
  };
}
