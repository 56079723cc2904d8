import { type Logger, pino } from 'pino';

/** A logger that keeps all that it is told. */
export function recordedLog(): { log: Logger; text(): string } {
  const lines: string[] = [];
  return { log: pino({ level: 'debug' }, { write: (line) => lines.push(line) }), text: () => lines.join('') };
}
