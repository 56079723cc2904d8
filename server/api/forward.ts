import { encodeVerdicts } from '../../client/link/columns.js';
import type { ForwardRequest, ForwardResponse } from '../../proto/gen/weir/v1/peer.js';
import type { Engine } from '../engine.js';
import { checkForward } from './forward-input.js';

/** Does an owner's work for another node, and takes its news of breakers and bans. */
export async function answerForward(engine: Engine, request: ForwardRequest): Promise<ForwardResponse> {
  checkForward(request, engine.view.rules);
  const { reports, batch, breakers, bans, levels } = request;
  const verdicts = batch && encodeVerdicts(await engine.decideAsOwner(batch, levels));
  for (const record of breakers) engine.board.hear(record);
  for (const record of bans) engine.bans.hear(record);
  return { verdicts, reports: await Promise.all(reports.map((report) => engine.reportAsOwner(report))) };
}
