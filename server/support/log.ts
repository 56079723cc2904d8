import { type DestinationStream, type Logger, pino } from 'pino';

/** What is kept for a reader that has stalled or a disk that is full. Later lines are dropped. */
const BACKLOG_BYTES = 2 ** 20;
const RETRY_MS = 100;

const destinations = new Map<string, DestinationStream>();

/** Standard output or error, in a form that never throws, never waits for a pipe and never keeps the process alive. */
export function destinationOf(name: 'stdout' | 'stderr'): DestinationStream {
  const known = destinations.get(name);
  if (known) return known;
  // Node makes a pipe non-blocking when its stream is first used. In a worker, the stream has no descriptor.
  const fd = process[name].fd ?? (name === 'stdout' ? 1 : 2);
  // Not asynchronous: pino would flush that at exit, and wait for the reader there.
  const destination = pino.destination({ dest: fd, sync: true, maxLength: BACKLOG_BYTES, retryEAGAIN: () => false });
  // Only a write that is accepted moves the backlog, and an empty one always is.
  const retry = setTimeout(() => destination.write(''), RETRY_MS).unref();
  destination.on('error', () => retry.refresh());
  destinations.set(name, destination);
  return destination;
}

/** The log of a node that was given none. */
export function defaultLog(): Logger {
  return pino({ level: 'warn' }, destinationOf('stderr'));
}
