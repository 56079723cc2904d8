import { z } from 'zod';
import { checkAmount, checkLength, invalid, MAX_BATCH, MAX_KEY_LENGTH } from '../../core/input.js';
import { termsIn } from '../../core/limits/call-terms.js';
import type { Rules } from '../../core/rules/rules.js';
import { ruleName } from '../../core/rules/schema/fields.js';
import type { ForwardRequest } from '../../proto/gen/weir/v1/peer.js';
import { decodeRecord } from '../cluster/records.js';
import { checkReport } from './report-input.js';

const amount = z.number().min(0).max(Number.MAX_SAFE_INTEGER);
const history = { since: amount, trips: amount };
const suspects = z.array(z.string());

const breakerRecord = z.object({
  name: ruleName,
  key: z.string().max(MAX_KEY_LENGTH),
  state: z.discriminatedUnion('name', [
    z.object({ name: z.literal(['closed', 'forced-open', 'forced-closed']), ...history }),
    z.object({ name: z.literal('open'), ...history, suspects, cause: z.string() }),
    z.object({ name: z.literal('half-open'), ...history, suspects, passed: amount, failed: amount }),
  ]),
});

const banRecord = z.object({
  rule: ruleName,
  key: z.string().max(MAX_KEY_LENGTH),
  since: amount,
  until: amount,
  lifted: z.boolean(),
  times: amount.optional(),
  forgetAt: amount.optional(),
  overUntil: amount.optional(),
});

const pauseRecord = banRecord.pick({ key: true, since: true, until: true, lifted: true }).extend({
  // It may be a rule of an Envoy config, whose name has other characters.
  rule: z.string().max(MAX_KEY_LENGTH),
  paused: z.literal(true),
  voidsBefore: amount.optional(),
});

/** Throws unless the parts beside the batch are well formed, so that a bad one changes nothing. */
export function checkForward(
  { reports, breakers, bans, pauses, levels, storedLevels, standbyLevels }: ForwardRequest,
  rules: Rules,
): void {
  checkLength(reports.length, 'reports', MAX_BATCH);
  for (const report of reports) checkReport(report, rules);
  for (const level of [...levels, ...storedLevels, ...standbyLevels]) {
    termsIn(level.usage?.terms);
    for (const name of ['remaining', 'resetMs', 'ageMs'] as const) checkAmount(level[name], name);
    for (const name of ['tokens', 'ageMs', 'leftMs'] as const) checkAmount(level.usage?.[name] ?? 0, name);
  }
  checkRecords(breakers, 'breaker', breakerRecord);
  checkBanRecords(bans);
  checkPauseRecords(pauses);
}

export function checkPauseRecords(values: readonly string[]): void {
  checkRecords(values, 'pause', pauseRecord);
}

export function checkBanRecords(values: readonly string[]): void {
  checkRecords(values, 'ban', banRecord);
}

function checkRecords(values: readonly string[], kind: string, schema: z.ZodType): void {
  checkLength(values.length, `${kind} records`, MAX_BATCH);
  for (const value of values) {
    try {
      schema.parse(decodeRecord('it', { value }));
    } catch (error) {
      const cause = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
      throw invalid(`cannot read a ${kind} record: ${cause.slice(0, 200)}`);
    }
  }
}
