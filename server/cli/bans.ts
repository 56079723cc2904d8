import { Command } from 'commander';
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import { type AdminFlags, adminCommand, EXIT, help, NOT_IN_ETCD } from './admin.js';
import { ask } from './ask.js';
import { print, shown, shownKey, span, warn } from './output.js';
import { table } from './table.js';

function tableOf(bans: readonly Ban[]): string {
  const rows = bans.map(({ rule, key, leftMs, paused }) => [
    rule,
    shownKey(rule, key),
    span(leftMs) + (paused ? ' (paused)' : ''),
  ]);
  return table([['RULE', 'KEY', 'LEFT'], ...rows]);
}

async function list(flags: AdminFlags): Promise<void> {
  const { bans } = await ask(flags, Admin.listBans, {});
  print(flags, bans, () => (bans.length > 0 ? tableOf(bans) : 'No key is banned.'));
}

async function lift(key: string, { rule = '', ...flags }: AdminFlags & { rule?: string }): Promise<void> {
  const answer = await ask(flags, Admin.liftBan, { rule, key });
  const { lifted, stored } = answer;
  print(flags, answer, () => (lifted.length > 0 ? `Lifted:\n${tableOf(lifted)}` : `${shown(key)} is not banned.`));
  if (!stored) warn(NOT_IN_ETCD);
  if (lifted.length === 0) process.exitCode = EXIT.no;
}

export function bansCommand(): Command {
  const bans = new Command('bans').description('list and lift bans, lockouts and pauses');
  adminCommand(bans, 'list').description('show the bans and pauses in force').action(list);
  adminCommand(bans, 'lift <key>')
    .description("end a key's bans and pauses now")
    .option('--rule <name>', 'only the ban that is listed under this rule')
    .action(lift);
  return bans.addHelpText(
    'afterAll',
    help({ no: 'the key is not banned' }, ['weir bans list', 'weir bans lift 203.0.113.7']),
  );
}
