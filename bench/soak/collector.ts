// Loaded into each process of the soak, which then prints its heap on SIGUSR2.
import { writeSync } from 'node:fs';

/** Bytes in use after a collection, buffers included. Without one, garbage would look like a leak. */
export function liveHeap(): number {
  gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

process.on('SIGUSR2', () => writeSync(1, `live heap ${liveHeap()}\n`));
