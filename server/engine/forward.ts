import type { Verdict } from '../../core/limits/step.js';
import type { Batch } from '../../proto/gen/weir/v1/limiter.js';
import type { ForwardRequest, ForwardResponse, Level } from '../../proto/gen/weir/v1/peer.js';
import { encodeVerdicts } from '../../wire/columns.js';
import { authorize, type Caller } from '../access/caller.js';
import { decodeLevels, encodeLevel } from '../cluster/wire-levels.js';
import { anyRule } from '../store/internal-rules.js';
import type { Engine } from './engine.js';
import { checkForward } from './forward-input.js';
import { answerSchedule } from './schedule.js';

/** Decides from the sender's levels and from this node's own, which the sender may not have recalled. */
function decide(engine: Engine, batch: Batch, levels: readonly Level[]): Promise<Verdict[]> {
  const sent = decodeLevels(levels, (rule, key) => anyRule(engine.view.rules, rule)?.limitFor(key));
  const own = batch.keys.flatMap((key, i) => {
    const rule = batch.rules[batch.ruleIndexes[i]!];
    return (rule === undefined ? undefined : engine.failover?.takeStoredLevel(rule, key)) ?? [];
  });
  return engine.decideAsOwner(batch, [...sent, ...own]);
}

/** Does an owner's work for another node, and takes its news of breakers, bans and pauses. */
export async function answerForward(engine: Engine, request: ForwardRequest, caller: Caller): Promise<ForwardResponse> {
  authorize(caller, 'admin');
  checkForward(request, engine.view.rules);
  const { reports, batch, breakers, bans, levels, recall, catchUp } = request;
  const schedule = request.schedule && (await answerSchedule(engine, request.schedule));
  const verdicts = batch && encodeVerdicts(await decide(engine, batch, levels));
  for (const record of breakers) engine.breakerStates.hear(record);
  for (const record of bans) engine.bans.hear(record);
  for (const record of request.pauses) engine.bans.pauses.hear(record);
  engine.failover?.learn({
    storedLevels: decodeLevels(request.storedLevels),
    standbyLevels: decodeLevels(request.standbyLevels),
  });
  const caughtUp = (catchUp && (await engine.failover?.catchUp(catchUp))) ?? false;
  const recalled = recall.flatMap(({ rule, key }) => engine.failover?.levelOf(rule, key) ?? []);
  return {
    verdicts,
    schedule,
    levels: recalled.map((level) => encodeLevel(level)),
    caughtUp,
    tookPauses: request.pauses.length > 0,
    tookLevels: engine.failover !== undefined,
    reports: await Promise.all(reports.map((report) => engine.reportAsOwner(report))),
  };
}
