import { InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../../core/text/duration.js';

/** A flag that can also be given as a WEIR_* variable. */
export function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`WEIR_${option.name().replaceAll('-', '_').toUpperCase()}`);
}

export function durationFlag(text: string): number {
  const ms = parseDuration(text);
  if (Number.isNaN(ms)) throw new InvalidArgumentError('Give a duration with its unit, such as 250ms or 5s.');
  return ms;
}

/** Off is 0. */
export function durationOrOff(text: string): number {
  return /^(off|false|no|none|0)$/i.test(text.trim()) ? 0 : durationFlag(text.trim());
}

/** For a switch that is safe only when off. Commander takes any value of a variable, `false` too, for on. */
export function switchFlag(text: string): boolean {
  if (!/^(true|yes|on|1|false|no|off|0|)$/i.test(text)) throw new InvalidArgumentError('Give true or false.');
  return /^(true|yes|on|1)$/i.test(text);
}

export function countFlag(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

export function countUpTo(most: number): (text: string) => number {
  return (text) => {
    const count = Number(text);
    if (Number.isInteger(count) && count >= 1 && count <= most) return count;
    throw new InvalidArgumentError(`Give a whole number from 1 to ${most}.`);
  };
}
