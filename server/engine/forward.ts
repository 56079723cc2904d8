import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';
import { encodeVerdicts } from '../../wire/columns.js';
import { authorize, type Caller } from '../access/caller.js';
import type { Engine } from './engine.js';
import { checkForward } from './forward-input.js';

/** Does an owner's work for another node, and takes its news of breakers and bans. */
export async function answerForward(engine: Engine, request: ForwardRequest, caller: Caller): Promise<ForwardResponse> {
  authorize(caller, 'admin');
  checkForward(request, engine.view.rules);
  const { reports, batch, breakers, bans, levels, recall, catchUp } = request;
  const verdicts = batch && encodeVerdicts(await engine.decideAsOwner(batch, levels));
  for (const record of breakers) engine.breakerStates.hear(record);
  for (const record of bans) engine.bans.hear(record);
  engine.failover?.learn(request);
  const caughtUp = (catchUp && (await engine.failover?.catchUp(catchUp))) ?? false;
  const recalled = recall.flatMap(({ rule, key }) => engine.failover?.levelOf(rule, key) ?? []);
  return {
    verdicts,
    levels: recalled,
    caughtUp,
    reports: await Promise.all(reports.map((report) => engine.reportAsOwner(report))),
  };
}
