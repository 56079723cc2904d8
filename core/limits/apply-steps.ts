import { commit } from './commit.js';
import { type CounterTable, type Draft, open } from './draft.js';
import { judge } from './judge.js';
import { counterId, refuses, requestEnd, type Step, type Verdict } from './step.js';

export type { CounterTable } from './draft.js';

function applyRequest(table: CounterTable, steps: readonly Step[], clock: number): Verdict[] {
  const opened = new Map<string, Draft>();
  const drafts = steps.map(({ limit, key }) => {
    const id = counterId(limit.rule, key);
    if (!opened.has(id)) opened.set(id, open(table, id, limit, clock));
    return opened.get(id)!;
  });
  const verdicts = steps.map((s, i) => judge(s, drafts[i]!, clock));
  const passes = !steps.some((s, i) => refuses(s, verdicts[i]!));
  for (let i = 0; i < steps.length; i++) commit(table, steps[i]!, drafts[i]!, verdicts[i]!, passes);
  return verdicts;
}

/** Applies a batch at one instant. Each request in it is judged whole before any of it is charged. */
export function applySteps(table: CounterTable, steps: readonly Step[], clock: number): Verdict[] {
  const verdicts: Verdict[] = [];
  for (let start = 0, end = 0; start < steps.length; start = end) {
    end = requestEnd(steps, start);
    if (end > start + 1) {
      verdicts.push(...applyRequest(table, steps.slice(start, end), clock));
      continue;
    }
    const s = steps[start]!;
    const draft = open(table, counterId(s.limit.rule, s.key), s.limit, clock);
    const v = judge(s, draft, clock);
    commit(table, s, draft, v, true);
    verdicts.push(v);
  }
  return verdicts;
}
