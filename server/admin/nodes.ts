import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { DismissNodeRequest, DismissNodeResponse } from '../../proto/gen/weir/v1/admin.js';
import type { LostNodes } from '../health/lost-nodes.js';
import type { Auditor } from '../support/audit.js';

export async function dismissNode(
  lost: LostNodes,
  { node }: DismissNodeRequest,
  audit: Auditor,
): Promise<DismissNodeResponse> {
  if (node === '') throw invalid('give the address or the id of the lost node');
  const dismissed = await lost.dismiss(node).catch((error) => {
    throw new WeirError('not-stored', `cannot dismiss the node: ${error.message}`);
  });
  for (const { id, address } of dismissed) audit('dismiss node', { id, address, before: 'lost', after: 'dismissed' });
  return { dismissed };
}
