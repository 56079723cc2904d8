import { Command } from 'commander';
import { addNodeFlags, type Flags, runNode } from '../serve.js';
import { flagsOf, VARIABLE_OF } from './settings.js';

/** Whoever runs this command sets variables, so a message about a flag names the variable behind it. */
function withVariables(message: string, command: Command, own: Partial<Flags>): string {
  return message.replace(/--[a-z-]+/g, (flag) => {
    const option = command.options.find(({ long }) => long === flag);
    const name = option?.attributeName() as keyof Flags;
    if (option === undefined || command.getOptionValueSource(name) === 'cli') return flag;
    return (name in own ? undefined : VARIABLE_OF[name]) ?? option.envVar ?? flag;
  });
}

async function ratelimit(given: Flags, command: Command): Promise<void> {
  const own: Partial<Flags> = { ...given };
  if (command.getOptionValueSource('logLevel') === 'default') delete own.logLevel;
  const { flags, warnings } = flagsOf(process.env, own);
  await runNode(flags, warnings).catch((error: Error) => {
    error.message = withVariables(error.message, command, own);
    throw error;
  });
}

export function ratelimitCommand(): Command {
  const command = new Command('ratelimit')
    .summary('run a node with the variables and ports of envoyproxy/ratelimit')
    .description(
      'run a node with the variables and ports of envoyproxy/ratelimit; the flags of weir serve win over them',
    )
    .addHelpText(
      'after',
      `
Examples:
  REDIS_URL=redis:6379 RUNTIME_ROOT=/data RUNTIME_SUBDIRECTORY=ratelimit weir ratelimit
  REDIS_URL=redis:6379 CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_URL=control:18000 weir ratelimit`,
    )
    .action(ratelimit);
  // Their help gives the defaults of `weir serve`, which are not this command's.
  for (const option of addNodeFlags(command).options) option.hideHelp();
  return command;
}
