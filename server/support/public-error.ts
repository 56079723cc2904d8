import type { Logger } from 'pino';
import { WeirError } from '../../core/error.js';

/** What a caller may be told of an error. Anything but a WeirError is a bug, and goes to the log alone. */
export function publicError(error: unknown, log: Logger): WeirError {
  if (error instanceof WeirError) return error;
  // Its other fields may hold a URL or a command's arguments, and so a password.
  log.error({ cause: error instanceof Error ? error.stack : String(error) }, 'a request failed');
  return new WeirError('unavailable', 'the node failed to handle this request; see its log');
}
