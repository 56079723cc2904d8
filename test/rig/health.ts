import type { GetStatusResponse } from '../../proto/gen/weir/v1/admin.js';
import { adminClient } from './admin.js';
import { metric, until } from './servers.js';

/** A node in this process, or in its own. */
type AnyNode = { address: string; http?: string; httpAddress?: string | undefined };

const httpOf = (node: AnyNode): string => node.httpAddress ?? node.http!;

export function statusOf({ address }: AnyNode): Promise<GetStatusResponse> {
  const admin = adminClient(address);
  return admin.call('getStatus').finally(() => admin.close());
}

/** Waits until the node's status has a sentence that matches, and its metric the kind. */
export async function shows(node: AnyNode, kind: string, sentence: RegExp): Promise<void> {
  await untilStatus(node, `${sentence} shows`, (problems) => problems.some((each) => sentence.test(each)));
  const http = httpOf(node);
  await until(`the metric has ${kind}`, async () => (await metric(http, `weir_problems{kind="${kind}"`)) === 1);
}

export async function healthy(node: AnyNode): Promise<void> {
  await untilStatus(node, 'it is healthy', (problems) => problems.length === 0);
  await until('the metric is 0', async () => (await metric(httpOf(node), 'weir_problems{')) === 0);
}

async function untilStatus(node: AnyNode, what: string, holds: (problems: string[]) => boolean): Promise<void> {
  let problems: string[] = [];
  await until(what, async () => {
    ({ problems } = await statusOf(node));
    return holds(problems);
  }).catch((error) => {
    throw new Error(`${error.message}; status says ${JSON.stringify(problems)}`);
  });
}
