import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** Reads variables in the forms that a Go program takes. An empty one counts as not set. */
export class Variables {
  constructor(private readonly env: NodeJS.ProcessEnv) {}

  text(name: string): string | undefined {
    return this.env[name] || undefined;
  }

  flag(name: string): boolean | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (!/^(1|t|true|0|f|false)$/i.test(text)) throw invalid(`${name} must be true or false, not ${quote(text)}`);
    return /^[1t]/i.test(text);
  }

  /** In milliseconds. Zero, which turns a limit off in Go, counts as not set. */
  duration(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined || text === '0') return undefined;
    if (text.replace(DURATION_PART, '') !== '')
      throw invalid(`${name} must be a duration, such as 50ms or 1h30m, not ${quote(text)}`);
    const parts = [...text.matchAll(DURATION_PART)].map(([, count, unit]) => Number(count) * UNIT_MS[unit!]!);
    return Math.ceil(parts.reduce((sum, part) => sum + part)) || undefined;
  }

  port(name: string, otherwise: number): number {
    const text = this.text(name) ?? `${otherwise}`;
    if (!/^\d+$/.test(text) || Number(text) > 65_535) throw invalid(`${name} must be a port, not ${quote(text)}`);
    return Number(text);
  }

  /** One of `choices`, in any case. The first is the default. */
  choice<Choice extends string>(name: string, choices: readonly Choice[]): Choice {
    const text = this.text(name) ?? choices[0]!;
    const found = choices.find((choice) => choice.toLowerCase() === text.toLowerCase());
    if (found === undefined) throw invalid(`${name} must be ${choices.join(' or ')}, not ${quote(text)}`);
    return found;
  }
}
