// How long a key is shut out, by a rule's `lockout` or by a policy's `ban`.
import { isMapping } from '../input.js';
import { parseDuration } from '../text/duration.js';

const DEFAULT_MAX_MS = parseDuration('1d');

export interface PenaltySpec {
  for: string;
  factor?: number;
  max?: string;
  forgetAfter?: string;
  message?: string;
}

export interface Penalty {
  readonly forMs: number;
  readonly factor: number;
  readonly maxMs: number;
  /** After so long with no ban, a key's next one is its first again. 0 if bans do not grow. */
  readonly forgetMs: number;
  readonly message: string | undefined;
}

/** Only a node works out the times, so an SDK can pass over any field that it does not know. */
export function isPenalty(value: unknown): boolean {
  return (
    isMapping(value) &&
    [value.for, value.max ?? value.for, value.forgetAfter ?? value.for].every(
      (each) => typeof each === 'string' && parseDuration(each) > 0,
    ) &&
    typeof (value.message ?? '') === 'string'
  );
}

/** `periodMs` is the time over which a key earns it. */
export function compilePenalty(spec: PenaltySpec, periodMs: number): Penalty {
  const forMs = parseDuration(spec.for);
  const factor = spec.factor ?? (spec.max === undefined ? 1 : 2);
  const maxMs = spec.max === undefined ? Math.max(forMs, DEFAULT_MAX_MS) : parseDuration(spec.max);
  const quietMs = spec.forgetAfter === undefined ? Math.max(maxMs, periodMs) : parseDuration(spec.forgetAfter);
  return { forMs, factor, maxMs, forgetMs: factor > 1 ? quietMs : 0, message: spec.message };
}

/** The length of a ban that follows so many `earlier` ones. */
export function lengthOf({ forMs, factor, maxMs }: Penalty, earlier: number): number {
  return Math.round(Math.min(maxMs, forMs * factor ** earlier));
}
