import { quote, unknownRule } from '../../core/error.js';
import { checkAmount, checkCount, checkKey, checkLength, invalid, MAX_BATCH, MAX_CHECKS } from '../../core/input.js';
import { MAX_RETURNED_LOTS } from '../../core/leases/terms.js';
import { termsIn } from '../../core/limits/call-terms.js';
import { flowIn } from '../../core/limits/flow.js';
import { checkPauseLength } from '../../core/limits/pause.js';
import { checkResettable } from '../../core/limits/reset.js';
import { MAX_POLICY_KEY_LENGTH } from '../../core/policies/spec.js';
import type { Rules } from '../../core/rules/rules.js';
import { COUNTED_KEYS, SAMPLED_KEYS } from '../../core/usage/sampled-keys.js';
import { MAX_ENTRIES_A_KEY, MAX_WRITE_BACK_ENTRIES, MAX_WRITE_BACK_KEYS } from '../../core/usage/write-back.js';
import type { Pause, ReportRequest, Settlement, Usage, WriteBack } from '../../proto/gen/weir/v1/limiter.js';
import { isProbePermit } from '../breakers/probe-permit.js';

/** Undefined if the settlement is well formed. */
export function faultIn(settlement: Settlement, rules: Rules): Error | undefined {
  try {
    checkKey(settlement.key);
    checkKey(settlement.id, 'id');
    const { concurrent } = rules.limitFor(settlement.rule, settlement.key);
    if (settlement.renew && !concurrent)
      throw invalid(`renew needs a concurrency rule; ${quote(settlement.rule)} limits a rate`);
    if (settlement.renew && settlement.cost === 0) throw invalid('renew needs a cost: the number of permits to keep');
    for (const name of ['charged', 'cost'] as const) checkCount(settlement[name], name);
    termsIn(settlement.terms);
    flowIn(settlement);
    checkAmount(settlement.chargedAt, 'chargedAt');
    checkAmount(settlement.ageMs ?? 0, 'ageMs');
    return undefined;
  } catch (error) {
    return error as Error;
  }
}

function checkWriteBack({ id, admitted }: WriteBack): void {
  checkKey(id, 'id');
  if (id === '') throw invalid('a write-back needs an id');
  checkLength(admitted.length, 'keys to write back', MAX_WRITE_BACK_KEYS);
  const entries = admitted.reduce((sum, { tokens }) => sum + tokens.length, 0);
  checkLength(entries, 'entries to write back', MAX_WRITE_BACK_ENTRIES);
  for (const { rule, key, tokens, ageMs, terms } of admitted) {
    termsIn(terms);
    checkKey(key);
    if (rule.startsWith('#')) throw unknownRule(rule);
    checkLength(tokens.length, 'entries for one key', MAX_ENTRIES_A_KEY);
    if (tokens.length !== ageMs.length) throw invalid('a write-back needs one age for each count of tokens');
    for (const count of tokens) checkAmount(count, 'tokens');
    if (!tokens.every(Number.isInteger)) throw invalid('tokens must be whole numbers');
    for (const age of ageMs) checkAmount(age, 'ageMs');
    if (ageMs.some((age, i) => age > ageMs[i - 1]!)) throw invalid('a write-back lists the oldest admissions first');
  }
}

function checkUsage(usage: Usage): void {
  for (const name of ['allowed', 'refused', 'shadowed', 'degraded', 'leased'] as const) checkCount(usage[name], name);
  for (const name of ['ageMs', 'spanMs'] as const) checkAmount(usage[name] ?? 0, name);
  for (const keys of [usage.allowedKeys, usage.refusedKeys]) {
    checkLength(keys.length, 'sampled keys of one kind for a rule', SAMPLED_KEYS);
    for (const key of keys) checkKey(key);
  }
  checkLength(usage.keys.length, 'counted keys for a rule', COUNTED_KEYS);
  for (const each of usage.keys) {
    checkKey(each.key);
    for (const name of ['allowed', 'refused', 'shadowed'] as const) checkCount(each[name], name);
  }
  if (usage.duplicates === undefined) return;
  for (const name of ['allowed', 'refused', 'shadowed', 'degraded'] as const) {
    checkCount(usage.duplicates[name], name);
    if (usage.duplicates[name] > usage[name]) throw invalid(`duplicates.${name} cannot be more than ${name}`);
  }
}

export function checkPause({ rule, key, ms }: Pause, rules: Rules): void {
  checkKey(key);
  checkPauseLength(ms);
  rules.limitFor(rule, key);
}

/** Throws unless every part of a report is well formed, so that a bad one changes nothing. */
export function checkReport(report: ReportRequest, rules: Rules): void {
  const { client, sequence, settlements, renewals, usage, outcomes, probes } = report;
  checkLength(settlements.length, 'settlements', MAX_BATCH);
  checkLength(renewals.length, 'renewals', MAX_BATCH);
  checkLength(usage.length, 'usage entries', MAX_BATCH);
  checkLength(outcomes.length, 'outcomes', MAX_BATCH);
  checkLength(probes.length, 'probes', MAX_BATCH);
  checkKey(client, 'client');
  checkAmount(sequence, 'sequence');
  if (renewals.length > 0 && client === '') throw invalid('renewals need a client name');
  // Settlements come from many callers, so a bad one does not fail the others. The report fails only if all are bad.
  const faults = settlements.map((settlement) => faultIn(settlement, rules));
  if (faults.length > 0 && faults.every(Boolean)) throw faults[0];
  for (const renewal of renewals) {
    checkKey(renewal.key);
    for (const name of ['demand', 'cost', 'held', 'consumed', 'returned', 'direct'] as const)
      checkAmount(renewal[name], name);
    checkLength(renewal.returnedLots.length, 'returned lots for one key', MAX_RETURNED_LOTS);
    for (const { tokens, chargedAt } of renewal.returnedLots) {
      checkAmount(tokens, 'tokens');
      checkAmount(chargedAt, 'chargedAt');
    }
  }
  for (const entry of usage) checkUsage(entry);
  for (const entry of outcomes) {
    if (entry.breaker === undefined) throw invalid('outcomes need a breaker');
    checkKey(entry.breaker.key);
    for (const name of ['successes', 'failures', 'slow', 'refused'] as const) checkCount(entry[name], name);
    checkCount(entry.streak ?? 0, 'streak');
    checkAmount(entry.successAgeMs, 'successAgeMs');
    if (entry.probe !== '' && !isProbePermit(entry.probe))
      throw invalid(`${quote(entry.probe)} is not a probe's permit`);
  }
  for (const { key } of probes) checkKey(key);
  if (report.writeBack) checkWriteBack(report.writeBack);
  checkLength(report.resets.length, 'resets', MAX_CHECKS);
  for (const { rule, key } of report.resets) {
    checkKey(key);
    checkResettable(rules.limitFor(rule, key));
  }
  checkLength(report.pauses.length, 'pauses', MAX_CHECKS);
  for (const pause of report.pauses) checkPause(pause, rules);
  checkLength(report.strikes.length, 'strikes', MAX_BATCH);
  for (const { key, count } of report.strikes) {
    if (key.length > MAX_POLICY_KEY_LENGTH)
      throw invalid(`a strike's key has at most ${MAX_POLICY_KEY_LENGTH} characters`);
    checkCount(count, 'count');
  }
}

/** For unary callers. A stream's rules may be a moment behind, and its other entries must still count. */
export function checkBreakerNames({ outcomes, probes }: ReportRequest, rules: Rules): void {
  for (const id of [...outcomes.map((entry) => entry.breaker), ...probes]) if (id) rules.breaker(id.name);
}
