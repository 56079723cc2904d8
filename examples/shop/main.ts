// Three order services, each with its own client, call one payment service. All run in this process, on loopback.
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { connect } from '../../client/index.js';
import { startNode } from '../../server/index.js';
import { assetPath } from '../../server/support/assets.js';
import { listen } from './listen.js';
import { orders } from './orders.js';
import { payments } from './payments.js';

const ORDERS = 30;

const { stay } = new Command('shop').option('--stay', 'keep serving after the tour').parse().opts<{ stay?: true }>();

const node = await startNode({ listen: '127.0.0.1:0', rules: assetPath('examples/shop/weir.yaml') });
const paymentsUrl = await listen(payments());
const clients = await Promise.all([1, 2, 3].map(() => connect(node.address, { connectTimeoutMs: 20_000 })));
const shops = await Promise.all(clients.map((weir) => listen(orders(weir, paymentsUrl))));

clients[0]!.onTransition(({ to, cause, scope }) =>
  console.log(`  ${scope} breaker: ${to}${cause ? ` (${cause})` : ''}`),
);

async function paymentCalls(): Promise<number> {
  return Number(await (await fetch(`${paymentsUrl}/calls`)).text());
}

/** Places orders at each shop in turn, until there are enough and the last has the status `until`. */
async function phase(mode: string, until: string): Promise<void> {
  process.stdout.write(await (await fetch(`${paymentsUrl}/mode/${mode}`, { method: 'PUT' })).text());
  const before = await paymentCalls();
  const counts = new Map<string, number>();
  let placed = 0;
  for (let status = ''; placed < ORDERS || status !== until; placed++) {
    const response = await fetch(`${shops[placed % shops.length]}/orders`, { method: 'POST' });
    ({ status } = (await response.json()) as { status: string });
    counts.set(status, (counts.get(status) ?? 0) + 1);
    await sleep(20);
  }
  for (const [status, count] of counts) console.log(`  ${count} ${status}`);
  console.log(`  ${placed} orders made ${(await paymentCalls()) - before} calls to payments\n`);
}

await phase('healthy', 'paid');
await phase('failing', 'pay later (breaker-open)');
await phase('healthy', 'paid');

if (stay) {
  console.log(`Order:          curl -X POST ${shops[0]}/orders`);
  console.log(`Break payments: curl -X PUT ${paymentsUrl}/mode/failing    (or stalled, or healthy)`);
} else {
  await Promise.all(clients.map((weir) => weir.close()));
  await node.close();
  process.exit();
}
