import { checkAmount, checkCount, checkKey, checkLength, invalid, MAX_BATCH, MAX_CHECKS } from '../../core/input.js';
import { termsIn } from '../../core/limits/call-terms.js';
import { flowIn } from '../../core/limits/flow.js';
import {
  BACKDATE,
  CHARGE,
  DRAW,
  type Operation,
  PEEK,
  SETTLE,
  type Step,
  type Store,
  step,
  type Verdict,
} from '../../core/limits/step.js';
import type { Rule } from '../../core/rules/rules.js';
import type { Batch } from '../../proto/gen/weir/v1/limiter.js';
import { UNKNOWN_RULE } from '../../wire/columns.js';

export type Sender = 'client' | 'peer';
export type LimitFinder = (rule: string) => (Pick<Rule, 'limitFor'> & Partial<Pick<Rule, 'faultIn'>>) | undefined;

const OPEN_TO: Record<Sender, readonly number[]> = {
  client: [CHARGE, PEEK, SETTLE],
  peer: [CHARGE, PEEK, DRAW, SETTLE, BACKDATE],
};

function checkShape(batch: Batch, sender: Sender): void {
  const size = batch.keys.length;
  // A peer's batch joins those of several clients.
  checkLength(size, 'checks', sender === 'peer' ? 4 * MAX_BATCH : MAX_BATCH);
  const optional = [batch.costs, batch.operations, batch.joined, batch.bounds, ...Object.values(batch.flows ?? {})];
  if (batch.ruleIndexes.length !== size || optional.some((column) => column.length !== 0 && column.length !== size)) {
    throw invalid('the columns of a batch must have one entry for each key');
  }
  if (batch.terms.length !== 0 && batch.terms.length !== batch.rules.length) {
    throw invalid('a batch with terms must have them for each of its rules');
  }
  if (batch.joined.at(-1)) throw invalid('the last check of a batch is joined to nothing');
}

export interface ReadBatch {
  readonly steps: Step[];
  /** The places in the batch of the requests that have an unknown rule or plan. `steps` lacks them. */
  readonly unknown: [start: number, end: number][];
}

/** Throws if a batch from the wire is malformed. */
export function readBatch(batch: Batch, sender: Sender, find: LimitFinder): ReadBatch {
  checkShape(batch, sender);
  const { flows } = batch;
  const rules = batch.rules.map(find);
  const allTerms = batch.terms.map(termsIn);
  const steps: Step[] = [];
  const unknown: [start: number, end: number][] = [];
  let start = 0;
  let kept = 0;
  let known = true;
  for (let i = 0; i < batch.keys.length; i++) {
    const key = batch.keys[i]!;
    const index = batch.ruleIndexes[i]!;
    const cost = batch.costs[i] ?? 1;
    const operation = batch.operations[i] ?? CHARGE;
    const bound = batch.bounds[i] ?? Number.POSITIVE_INFINITY;
    const joined = batch.joined[i] ?? false;
    if (index >= rules.length) throw invalid(`rule index ${index} is past the ${rules.length} rules of the batch`);
    if (!OPEN_TO[sender].includes(operation)) {
      throw invalid(`operation ${operation} is not open to a ${sender}`);
    }
    if (sender === 'client') checkKey(key);
    if (cost !== 1) checkCount(operation >= SETTLE && sender === 'peer' ? Math.abs(cost) : cost, 'cost');
    if (bound !== Number.POSITIVE_INFINITY) checkAmount(bound, 'bound');
    const rule = rules[index];
    const terms = allTerms.length === 0 ? undefined : allTerms[index];
    // What has been admitted is charged, even if its plan has gone since.
    const refused = terms && operation < SETTLE && sender === 'client' && rule?.faultIn?.(key, terms);
    const flow = flows && flowIn({ tenant: flows.tenants[i], priority: flows.priorities[i] });
    if (rule && !refused)
      steps.push(step(rule.limitFor(key, terms), key, operation as Operation, cost, bound, joined, flow));
    else known = false;
    if (joined) continue;
    checkLength(i + 1 - start, 'checks', MAX_CHECKS);
    if (!known) {
      steps.length = kept;
      unknown.push([start, i + 1]);
    }
    start = i + 1;
    kept = steps.length;
    known = true;
  }
  return { steps, unknown };
}

/** A request with an unknown rule or plan is answered so, and not charged. */
export async function applyBatch(batch: Batch, sender: Sender, find: LimitFinder, store: Store): Promise<Verdict[]> {
  const { steps, unknown } = readBatch(batch, sender, find);
  const verdicts = await store.apply(steps);
  for (const [from, to] of unknown) verdicts.splice(from, 0, ...new Array<Verdict>(to - from).fill(UNKNOWN_RULE));
  return verdicts;
}
