import { once } from 'node:events';
import { Command, Option } from 'commander';
import { AdminServiceService as Admin, type KeyUsage } from '../../proto/gen/weir/v1/admin.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { printable, warn } from './output.js';
import { asCsv, asJson, asTable, type UsageFormat } from './usage-formats.js';

interface UsageFlags extends AdminFlags {
  previous?: boolean;
  csv?: boolean;
}

async function write(text: string): Promise<void> {
  // A file gets each key exactly as it is.
  if (!process.stdout.write(process.stdout.isTTY ? printable(text) : text)) await once(process.stdout, 'drain');
}

async function listUsage(rule: string, flags: UsageFlags): Promise<void> {
  const format: UsageFormat = flags.csv ? asCsv() : flags.json ? asJson() : asTable(rule);
  const request = { rule, previous: flags.previous ?? false, pageSize: 0, pageToken: '' };
  // Whoever reads the list, such as `head`, may have had enough.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') warn(`cannot write the list: ${error.message}`);
    process.exit(error.code === 'EPIPE' ? 0 : EXIT.error);
  });
  let listed = 0;
  do {
    const { usage, nextPageToken, warnings } = await ask(flags, Admin.listUsage, request).catch((error) => {
      if (listed > 0) warn(`The list is incomplete: it stops after ${listed} keys.`);
      throw error;
    });
    if (usage.length > 0) await write(format.page(usage.sort(byKey), listed === 0));
    listed += usage.length;
    request.pageToken = nextPageToken;
    if (nextPageToken === '') await write(format.end(listed === 0));
    for (const warning of warnings) warn(`The figures may be short. ${warning}`);
    if (warnings.length > 0) process.exitCode = EXIT.no;
  } while (request.pageToken !== '');
}

function byKey(a: KeyUsage, b: KeyUsage): number {
  return a.key < b.key ? -1 : 1;
}

export function usageCommand(): Command {
  const examples = ['weir usage monthly', 'weir usage monthly --previous --csv > usage.csv'];
  return adminCommand(new Command(), 'usage <rule>')
    .description("list each key's usage")
    .option('--previous', 'in the period before this one, for a rule with resets')
    .addOption(new Option('--csv', 'print CSV').conflicts('json'))
    .addHelpText('after', help({ no: 'the list is whole, but usage may have been lost' }, examples))
    .action(listUsage);
}
