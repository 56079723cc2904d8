import { Command } from 'commander';
import { AdminServiceService as Admin, type NodeState } from '../../proto/gen/weir/v1/admin.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { inline, print, span } from './output.js';
import { table } from './table.js';

function rowOf(node: NodeState): string[] {
  const { address, leader, shards, clients, silent, redis, etcd, rulesVersion, uptimeMs } = node;
  const told = silent ? ['?', '?', '?', 'silent'] : [redis, etcd, `${rulesVersion}`, span(uptimeMs)];
  return [address, leader ? 'leader' : '-', `${shards}`, `${clients}`, ...told];
}

async function status(flags: AdminFlags): Promise<void> {
  const answer = await ask(flags, Admin.getStatus, {});
  const heading = ['NODE', 'ROLE', 'SHARDS', 'CLIENTS', 'REDIS', 'ETCD', 'RULES', 'UP'];
  const verdict = answer.degraded ? ['Degraded:', ...answer.problems.map((each) => `  ${inline(each)}`)] : ['Healthy.'];
  const lost = answer.lost.map(({ address }) => [address, '-', '-', '-', '-', '-', '-', 'lost']);
  print(flags, answer, () => [table([heading, ...answer.nodes.map(rowOf), ...lost]), '', ...verdict].join('\n'));
  if (answer.degraded) process.exitCode = EXIT.no;
}

export function statusCommand(): Command {
  return adminCommand(new Command('weir'), 'status')
    .description('show the nodes, the leader, the shards and the stores')
    .addHelpText('after', help({ no: 'degraded' }, ['weir status', 'weir status --address weir.internal:50051 --json']))
    .action(status);
}
