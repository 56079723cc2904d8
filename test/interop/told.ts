import { AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';
import { jsonForm, type Step } from '../conformance/transcript.js';

const DECISION = jsonForm('AcquireResponse', AcquireResponse);

/** What an application was told, in one form whichever driver wrote it. `estimated` fields are left out. */
export function normal(told: Step, estimated: string[] = []): Step {
  if (told.status) return { status: told.status, message: told.message || undefined, headers: told.headers ?? {} };
  if (!told.reason) return told;
  const decision: Step = DECISION.write(DECISION.read({ allowed: false, remaining: 0, limit: 0, used: 0, ...told }));
  if (decision.allowed) decision.retryAfterMs ??= 0;
  if (told.checks?.length) decision.checks = told.checks.map((check: Step) => normal(check, estimated));
  for (const name of ['summary', ...estimated]) delete decision[name];
  return decision;
}
