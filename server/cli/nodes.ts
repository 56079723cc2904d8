import { Command } from 'commander';
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { print, shown } from './output.js';

async function dismiss(node: string, flags: AdminFlags): Promise<void> {
  const answer = await ask(flags, Admin.dismissNode, { node });
  const found = answer.dismissed.length > 0;
  print(flags, answer, () => (found ? `Dismissed ${shown(node)}.` : `${shown(node)} is not listed as lost.`));
  if (!found) process.exitCode = EXIT.no;
}

export function nodesCommand(): Command {
  const nodes = new Command('nodes').description('dismiss lost nodes');
  adminCommand(nodes, 'dismiss <node>')
    .description('stop listing a lost node that will not be replaced, by its address or id')
    .action(dismiss);
  return nodes.addHelpText(
    'afterAll',
    help({ no: 'the node is not listed as lost' }, ['weir nodes dismiss 10.0.0.7:50051']),
  );
}
