// How the CLI's commands reach a node's AdminService.
import { type Metadata, type ServiceError, status } from '@grpc/grpc-js';
import type { Command } from 'commander';
import { Identity, type IdentityOptions } from '../../client/link/identity.js';
import { WeirError } from '../../core/error.js';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { formatAddress, parseAddress } from '../address.js';
import { setting, switchFlag } from './flags.js';

const TIMEOUT_MS = 10_000;

export interface AdminFlags {
  address: string;
  json?: boolean;
  token?: string;
  tls?: boolean;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsServerName?: string;
}

type Send<Response> = (
  admin: AdminServiceClient,
  ...rest: [Metadata, { deadline: number }, (error: ServiceError | null, response: Response) => void]
) => void;

/** A subcommand with the flags that every admin command takes. */
export function adminCommand(parent: Command, usage: string): Command {
  return parent
    .command(usage)
    .option('--json', 'print JSON')
    .optionsGroup('Connection:')
    .addOption(setting('--address <host:port>', 'any node').default('127.0.0.1:50051'))
    .addOption(setting('--token <token>', 'an admin token (default: the first in WEIR_ADMIN_TOKEN)'))
    .addOption(setting('--tls [yes]', 'use TLS; the next four imply it').argParser(switchFlag))
    .addOption(setting('--tls-ca <file>', "the authority that signs the nodes' certificates"))
    .addOption(setting('--tls-cert <file>', 'a client certificate'))
    .addOption(setting('--tls-key <file>', 'its private key'))
    .addOption(setting('--tls-server-name <name>', "the name in the nodes' certificates"))
    .optionsGroup('Options:');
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

/** Makes one call, on the first of the comma-separated addresses that can be reached. */
export async function askAdmin<Response>(flags: AdminFlags, send: Send<Response>): Promise<Response> {
  const identity = new Identity(identityOf(flags));
  const targets = flags.address.split(',').map((text) => {
    return formatAddress(parseAddress(/^\s*\d+\s*$|:\d*\s*$/.test(text) ? text : `${text.trim()}:50051`, '--address'));
  });
  let cause = '';
  for (const target of targets) {
    const admin = new AdminServiceClient(target, identity.credentials(), identity.channelOptions);
    try {
      return await new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + TIMEOUT_MS };
        send(admin, identity.metadata(), options, (error, response) => (error ? reject(error) : resolve(response)));
      });
    } catch (error) {
      const { code, details } = error as ServiceError;
      if (code !== status.UNAVAILABLE && code !== status.DEADLINE_EXCEEDED) throw new Error(details);
      cause = details.trim();
    } finally {
      admin.close();
    }
  }
  throw new NoAnswer(
    'unavailable',
    `no node answers at ${targets.join(', ')}; set --address or WEIR_ADDRESS, and --tls if it uses TLS\n${cause}`,
  );
}

class NoAnswer extends WeirError {}

/** 2 tells a script that the same command may work later. */
export function exitCodeOf(error: unknown): number {
  return error instanceof NoAnswer ? 2 : 1;
}
