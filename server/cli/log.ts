import { format } from 'node:util';
import { type Logger, pino } from 'pino';
import { AUDIT } from '../support/audit.js';
import { destinationOf } from '../support/log.js';

/** The banner, Node's warnings and what libraries print must not hold up the node's exit either. */
function redirectConsole(): void {
  const to = (name: 'stdout' | 'stderr'): typeof console.log => {
    return (...args) => destinationOf(name).write(`${format(...args)}\n`);
  };
  Object.assign(console, { log: to('stdout'), info: to('stdout'), warn: to('stderr'), error: to('stderr') });
}

/** The log of `weir serve`. Audit lines pass at every level but `silent`: a quieter log must still show who did what. */
export function serveLog(level: string): Logger {
  redirectConsole();
  const least = pino.levels.values[level] ?? Number.POSITIVE_INFINITY;
  return pino(
    {
      level: level === 'warn' || level === 'error' ? 'info' : level,
      hooks: {
        logMethod(args, write, lineLevel): void {
          if (lineLevel >= least || args.at(-1) === AUDIT) write.apply(this, args);
        },
      },
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (name) => ({ level: name }) },
    },
    destinationOf('stderr'),
  );
}
