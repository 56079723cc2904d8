const ORIGIN: number = performance.timeOrigin;

/** Near wall-clock time, in milliseconds, but it never steps. */
export function steadyNow(): number {
  return ORIGIN + performance.now();
}
