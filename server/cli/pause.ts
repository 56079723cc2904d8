import { Command } from 'commander';
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { durationFlag } from './flags.js';
import { print, shown, span, warn } from './output.js';

async function pause(rule: string, key: string, ms: number, flags: AdminFlags): Promise<void> {
  const answer = await ask(flags, Admin.pauseKey, { rule, key, ms });
  const { leftMs, confirmed } = answer;
  const outcome = leftMs > 0 ? `is paused for ${span(leftMs)}` : 'is not paused';
  print(flags, { rule, key, ...answer }, () => `${shown(key)} under ${rule} ${outcome}.`);
  if (confirmed) return;
  warn('Not every node has confirmed it. Run "weir status" to see why.');
  process.exitCode = EXIT.later;
}

export function pauseCommand(): Command {
  const examples = ['weir pause provider large-model 30s', "weir pause backups '' 1h", 'weir bans lift large-model'];
  return adminCommand(new Command('weir'), 'pause <rule> <key>')
    .description('refuse a key in the whole fleet for a time')
    .argument('<duration>', 'such as 30s, and at most 24h; a longer pause that is in force stays', durationFlag)
    .addHelpText('after', help({}, examples))
    .action(pause);
}
