// How the CLI's commands reach a node's AdminService.
import { credentials, Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { type Command, Option } from 'commander';
import { CHANNEL_OPTIONS } from '../../client/link/channel.js';
import { WeirError } from '../../core/error.js';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { formatAddress, parseAddress } from '../address.js';

const TIMEOUT_MS = 10_000;

export interface AdminFlags {
  address: string;
  json?: boolean;
}

type Send<Response> = (
  admin: AdminServiceClient,
  ...rest: [Metadata, { deadline: number }, (error: ServiceError | null, response: Response) => void]
) => void;

/** A subcommand with the flags that every admin command takes. */
export function adminCommand(parent: Command, usage: string): Command {
  const address = new Option('--address <host:port>', 'any node').env('WEIR_ADDRESS').default('127.0.0.1:50051');
  return parent.command(usage).addOption(address).option('--json', 'print JSON');
}

/** Makes one call, on the first of the comma-separated addresses that can be reached. */
export async function askAdmin<Response>({ address }: AdminFlags, send: Send<Response>): Promise<Response> {
  const targets = address.split(',').map((text) => {
    return formatAddress(parseAddress(/^\s*\d+\s*$|:\d*\s*$/.test(text) ? text : `${text.trim()}:50051`, '--address'));
  });
  for (const target of targets) {
    const admin = new AdminServiceClient(target, credentials.createInsecure(), CHANNEL_OPTIONS);
    try {
      return await new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + TIMEOUT_MS };
        send(admin, new Metadata(), options, (error, response) => (error ? reject(error) : resolve(response)));
      });
    } catch (error) {
      const { code, details } = error as ServiceError;
      if (code !== status.UNAVAILABLE && code !== status.DEADLINE_EXCEEDED) throw new Error(details);
    } finally {
      admin.close();
    }
  }
  throw new NoAnswer('unavailable', `no node answers at ${targets.join(', ')}; set --address or WEIR_ADDRESS`);
}

class NoAnswer extends WeirError {}

/** 2 tells a script that the same command may work later. */
export function exitCodeOf(error: unknown): number {
  return error instanceof NoAnswer ? 2 : 1;
}
