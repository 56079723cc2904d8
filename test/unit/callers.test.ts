import { expect, test } from 'vitest';
import { ForwardRequest } from '../../proto/gen/weir/v1/peer.js';
import { answerForward } from '../../server/engine/forward.js';
import { loneEngine } from '../rig/engine.js';
import { Stage } from '../rig/stage.js';

test("the engine does a peer's work only for an admin, whatever carried the request", async ({ onTestFinished }) => {
  const stage = new Stage();
  onTestFinished(() => stage.close());
  const engine = await loneEngine(stage, {});
  const forward = (role) => answerForward(engine, ForwardRequest.fromPartial({}), { name: 'a', role, address: 'b' });
  await expect(forward('client')).rejects.toMatchObject({ code: 'permission-denied' });
  expect((await forward('admin')).reports).toEqual([]);
});
