// The flags, exit codes and help that the commands which talk to a node have in common.
import type { Command } from 'commander';
import { DEFAULT_PORT } from '../../core/text/host-port.js';
import { setting, switchFlag } from './flags.js';

/** `later` tells a script that the same command may work then. `no` is an answer, such as a refusal. */
export const EXIT = { error: 1, later: 2, conflict: 3, no: 4 } as const;

export const NOT_IN_ETCD = 'etcd does not have this yet. It is in force, and is stored when etcd is back.';

export interface AdminFlags {
  user?: string;
  address: string;
  json?: boolean;
  token?: string;
  tls?: boolean;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsServerName?: string;
}

/** A subcommand with the flags that every admin command takes. */
export function adminCommand(parent: Command, usage: string): Command {
  return parent
    .command(usage)
    .option('--json', 'print JSON')
    .optionsGroup('Connection:')
    .addOption(setting('--address <host:port>', 'any node').default(`127.0.0.1:${DEFAULT_PORT}`))
    .addOption(setting('--token <token>', 'an admin token (default: the first in WEIR_ADMIN_TOKEN)'))
    .addOption(setting('--user <name>', 'your name in the audit log (default: $USER)'))
    .addOption(setting('--tls [yes]', 'use TLS; the next four imply it').argParser(switchFlag))
    .addOption(setting('--tls-ca <file>', "the authority that signs the nodes' certificates"))
    .addOption(setting('--tls-cert <file>', 'a client certificate'))
    .addOption(setting('--tls-key <file>', 'its private key'))
    .addOption(setting('--tls-server-name <name>', "the name in the nodes' certificates"))
    .optionsGroup('Options:');
}

/** The end of a command's help. */
export function help(meanings: { conflict?: string; no?: string }, examples: readonly string[]): string {
  const all = { error: 'an error, such as an unknown name', later: 'no node or store answers', ...meanings };
  const codes = Object.entries(all).map(([name, meaning]) => `  ${EXIT[name as keyof typeof EXIT]}  ${meaning}`);
  return ['', 'Exit codes:', '  0  done', ...codes, '', 'Examples:', ...examples.map((line) => `  ${line}`)].join('\n');
}

/** An error with an exit code of its own. */
export class Failure extends Error {
  constructor(
    readonly exitCode: number,
    message: string,
  ) {
    super(message);
  }
}

export function exitCodeOf(error: unknown): number {
  return error instanceof Failure ? error.exitCode : EXIT.error;
}
