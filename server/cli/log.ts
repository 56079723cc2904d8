import { type Logger, pino } from 'pino';
import { AUDIT } from '../admin/audit.js';

/** The log of `weir serve`. Audit lines pass at every level but `silent`: a quieter log must still show who did what. */
export function serveLog(level: string): Logger {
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
    process.stderr,
  );
}
