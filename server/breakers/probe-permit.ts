// Permission to send one probe. It has nothing to do with the permits of a concurrency rule.
import type { BreakerRule } from '../../core/breakers/rule.js';
import { CHARGE, SETTLE, type Step, step } from '../../core/limits/step.js';

/** All that any owner needs to count the probe's outcome. A client holds it as opaque text. */
export interface ProbePermit {
  /** The `since` of the half-open state that gave it. */
  readonly period: number;
  /** When the store charged it, on the store's clock. */
  readonly chargedAt: number;
  readonly probe: string;
}

const PATTERN = /^\d{1,16}(\.\d{1,16})?:\d{1,16}(\.\d{1,16})?:\w{1,32}$/;

export function isProbePermit(text: string): boolean {
  return PATTERN.test(text);
}

export function formatProbePermit({ period, chargedAt, probe }: ProbePermit): string {
  return `${period}:${chargedAt}:${probe}`;
}

/** For text that `isProbePermit`. */
export function parseProbePermit(text: string): ProbePermit {
  const [period, chargedAt, probe] = text.split(':');
  return { period: Number(period), chargedAt: Number(chargedAt), probe: probe! };
}

/** Each half-open period has a counter of its own. */
const counterKey = (period: number, key: string): string => `${period}:${key}`;

export function probeCharge(rule: BreakerRule, key: string, period: number): Step {
  return step(rule.probeLimit, counterKey(period, key), CHARGE, 1);
}

export function probeRefund(rule: BreakerRule, key: string, { period, chargedAt }: ProbePermit): Step {
  return step(rule.probeLimit, counterKey(period, key), SETTLE, -1, chargedAt);
}
