// How the CLI's commands reach a node's AdminService.
import {
  type ChannelCredentials,
  type Client,
  type ClientOptions,
  type Metadata,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import type { Command } from 'commander';
import { Identity, type IdentityOptions } from '../../client/link/identity.js';
import { DEFAULT_PORT } from '../../core/host-port.js';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { formatAddress, parseAddress } from '../address.js';
import { USER_HEADER } from '../admin/audit.js';
import { setting, switchFlag } from './flags.js';

const TIMEOUT_MS = 10_000;
const AFTER_CONFLICT = 'See `weir rules history`. To go ahead, repeat the command with that version as --if-version.';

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

type Send<Service, Response> = (
  service: Service,
  ...rest: [Metadata, { deadline: number }, (error: ServiceError | null, response: Response) => void]
) => void;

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

/** Beside a node, in its container, the node's own variables are enough. */
export function identityOf({
  token,
  tls,
  tlsCa: ca,
  tlsCert: cert,
  tlsKey: key,
  tlsServerName: serverName,
}: AdminFlags): IdentityOptions {
  return {
    token: token ?? process.env.WEIR_ADMIN_TOKEN?.split(',')[0],
    tls: Boolean(tls || ca || cert || key || serverName) && { ca, cert, key, serverName },
  };
}

export function askAdmin<Response>(flags: AdminFlags, send: Send<AdminServiceClient, Response>): Promise<Response> {
  return ask(AdminServiceClient, flags, send);
}

export function addressesOf(flags: AdminFlags): string[] {
  return flags.address.split(',').map((text) => formatAddress(parseAddress(text, '--address', DEFAULT_PORT)));
}

/** Makes one call, on the first of the comma-separated addresses that can be reached. */
export async function ask<Service extends Client, Response>(
  Stub: new (address: string, credentials: ChannelCredentials, options: ClientOptions) => Service,
  flags: AdminFlags,
  send: Send<Service, Response>,
): Promise<Response> {
  const identity = new Identity(identityOf(flags));
  const metadata = identity.metadata().clone();
  metadata.set(USER_HEADER, Buffer.from(flags.user ?? process.env.USER ?? process.env.USERNAME ?? ''));
  const targets = addressesOf(flags);
  let cause = '';
  for (const target of targets) {
    const service = new Stub(target, identity.credentials(), identity.channelOptions);
    try {
      return await new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + TIMEOUT_MS };
        send(service, metadata, options, (error, response) => (error ? reject(error) : resolve(response)));
      });
    } catch (error) {
      const { code, details } = error as ServiceError;
      if (code === status.ABORTED) throw new Failure(EXIT.conflict, `${details}\n${AFTER_CONFLICT}`);
      if (code === status.FAILED_PRECONDITION) throw new Failure(EXIT.later, details);
      if (code !== status.UNAVAILABLE && code !== status.DEADLINE_EXCEEDED) throw new Error(details);
      cause = details.trim();
    } finally {
      service.close();
    }
  }
  throw new Failure(
    EXIT.later,
    `no node answers at ${targets.join(', ')}; set --address or WEIR_ADDRESS, and --tls if it uses TLS\n${cause}`,
  );
}

class Failure extends Error {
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
