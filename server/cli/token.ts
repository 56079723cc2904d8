import { randomBytes } from 'node:crypto';
import { Command } from 'commander';
import { digestOf } from '../access/digest.js';
import { RIGHTS, type Right } from '../access/grant.js';

type Flags = Partial<Record<Right, string[]>>;

const MEANINGS: Record<Right, string> = {
  use: 'decide, settle and report on these',
  read: 'see their rules, keys, history and statistics',
  edit: 'also change them, reset their keys and force their breakers',
};

async function makeToken(name: string, flags: Flags): Promise<void> {
  const { checkTokens } = await import('../access/token-file.js');
  // The prefix keeps it from passing for a digest, and lets a secret scanner find it.
  const secret = `weir_${randomBytes(24).toString('hex')}`;
  const sha256 = digestOf(secret).toString('hex');
  checkTokens({ tokens: { [name]: { sha256, ...flags } } });
  const rights = RIGHTS.filter((right) => flags[right]).map(
    (right) => `    ${right}: [${flags[right]!.map((pattern) => `'${pattern}'`).join(', ')}]`,
  );
  // Apart, so that adding the entry to the file does not put the secret there.
  console.error(`The token, which is shown only now: ${secret}`);
  console.log([`  ${name}:`, `    sha256: '${sha256}'`, ...rights].join('\n'));
}

export function tokenCommand(): Command {
  const command = new Command('token')
    .description('make a limited token, and print its entry for the access file')
    .argument('<name>', 'how the audit log names it')
    .addHelpText(
      'after',
      `
The entry goes to standard output, and the token to standard error.

Examples:
  weir token payments --use 'payments/*' >> access.yaml
  weir token payments-ops --edit 'payments/*' --read 'shared/*'`,
    )
    .action(makeToken);
  const add = (pattern: string, before: string[] = []): string[] => [...before, pattern];
  for (const right of RIGHTS) command.option(`--${right} <patterns>`, MEANINGS[right], add);
  return command;
}
