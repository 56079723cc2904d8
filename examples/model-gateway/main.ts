// Three gateway workers, each with its own client, share one provider's limit. All run in this process, on loopback.
import { Command } from 'commander';
import { connect } from '../../client/index.js';
import { startNode } from '../../server/index.js';
import { assetPath } from '../../server/support/assets.js';
import { listen } from '../shop/listen.js';
import { call, type Tenant } from './callers.js';
import { gateway } from './gateway.js';
import { Provider } from './provider.js';

const PHASE_SECONDS = 4;

const acme: Tenant = { name: 'acme', priority: 'paid', callers: 24, maxTokens: 100 };
const globex: Tenant = { name: 'globex', priority: 'paid', callers: 4, maxTokens: 300 };
const indexer: Tenant = { name: 'indexer', priority: 'batch', callers: 24, maxTokens: 100 };

const { stay } = new Command('gateway').option('--stay', 'keep serving after the tour').parse().opts<{ stay?: true }>();

const node = await startNode({ listen: '127.0.0.1:0', rules: assetPath('examples/model-gateway/weir.yaml') });
const provider = new Provider();
const providerUrl = await listen(provider.app);
const clients = await Promise.all([1, 2, 3].map(() => connect(node.address, { connectTimeoutMs: 20_000 })));
const workers = await Promise.all(clients.map((weir) => listen(gateway(weir, providerUrl))));

function printRow(name: string, ...cells: (string | number)[]): void {
  console.log(`  ${name.padEnd(8)}${cells.map((cell) => String(cell).padStart(12)).join('')}`);
}

async function phase(title: string, tenants: Tenant[]): Promise<void> {
  console.log(title);
  const refusedBefore = provider.refused;
  const signal = AbortSignal.timeout(PHASE_SECONDS * 1000);
  const results = await Promise.all(tenants.map((tenant) => call(workers, tenant, signal)));
  const total = results.reduce((sum, { tokens }) => sum + tokens, 0);

  printRow('tenant', 'priority', 'callers', 'share', 'median wait', 'failed');
  for (const { tenant, tokens, waitsMs, failed } of results) {
    const median = waitsMs.sort((a, b) => a - b)[waitsMs.length >> 1];
    const wait = median === undefined ? '-' : `${Math.round(median)} ms`;
    printRow(
      tenant.name,
      tenant.priority,
      tenant.callers,
      `${Math.round((100 * tokens) / (total || 1))}%`,
      wait,
      failed,
    );
  }
  const refused = provider.refused - refusedBefore;
  console.log(`  ${Math.round(total / PHASE_SECONDS)} tokens a second; 429s from the provider: ${refused}\n`);
}

await phase('All ask for too much: paid tenants split 80% evenly, and batch keeps its 20%', [acme, globex, indexer]);
await phase('Paid traffic is light: it hardly waits, and batch borrows the rest', [{ ...acme, callers: 1 }, indexer]);
provider.spend(20_000);
await phase('Another program has drained the account: a 429 pauses every worker', [acme, globex, indexer]);

if (stay) {
  const body = '{"prompt": "why", "maxTokens": 100}';
  console.log(`curl -N ${workers[0]}/completions -H 'Authorization: Bearer acme-key' -d '${body}'`);
} else {
  // The node ends with this process. A real worker would finish its streams, which settle, and then close its client.
  process.exit();
}
