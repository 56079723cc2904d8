// How a command reaches a node.
import { Client, type MethodDefinition, type ServiceError, status } from '@grpc/grpc-js';
import { DEFAULT_PORT } from '../../core/text/host-port.js';
import { type CredentialOptions, Credentials } from '../../wire/credentials.js';
import { callUnary } from '../../wire/unary.js';
import { formatAddress, parseAddress } from '../support/address.js';
import { USER_HEADER } from '../support/audit.js';
import { type AdminFlags, EXIT, Failure } from './admin.js';

const TIMEOUT_MS = 10_000;
const AFTER_CONFLICT = 'See `weir rules history`. To go ahead, repeat the command with that version as --if-version.';

/** Beside a node, in its container, the node's own variables are enough. */
export function credentialOptionsOf({
  token,
  tls,
  tlsCa: ca,
  tlsCert: cert,
  tlsKey: key,
  tlsServerName: serverName,
}: AdminFlags): CredentialOptions {
  return {
    token: token ?? process.env.WEIR_ADMIN_TOKEN?.split(',')[0],
    tls: Boolean(tls || ca || cert || key || serverName) && { ca, cert, key, serverName },
  };
}

export function addressesOf(flags: AdminFlags): string[] {
  return flags.address.split(',').map((text) => formatAddress(parseAddress(text, '--address', DEFAULT_PORT)));
}

/** Makes one call, on the first of the comma-separated addresses that can be reached. */
export function ask<Request, Response>(
  flags: AdminFlags,
  method: MethodDefinition<Request, Response>,
  request: NoInfer<Request>,
): Promise<Response> {
  return askInTurn(flags, TIMEOUT_MS, (call) => call(method, request));
}

type Call = <Request, Response>(
  method: MethodDefinition<Request, Response>,
  request: NoInfer<Request>,
) => Promise<Response>;

/** As `ask`, for several calls that must reach one node. */
export async function askInTurn<T>(
  flags: AdminFlags,
  timeoutMs: number,
  calls: (call: Call) => Promise<T>,
): Promise<T> {
  const credentials = new Credentials(credentialOptionsOf(flags));
  const metadata = credentials.metadata().clone();
  metadata.set(USER_HEADER, Buffer.from(flags.user ?? process.env.USER ?? process.env.USERNAME ?? ''));
  const targets = addressesOf(flags);
  let cause = '';
  for (const target of targets) {
    const client = new Client(target, credentials.credentials(), credentials.channelOptions);
    try {
      return await calls((method, request) => callUnary(client, method, request, metadata, timeoutMs));
    } catch (error) {
      const { code, details } = error as ServiceError;
      if (code === status.ABORTED) throw new Failure(EXIT.conflict, `${details}\n${AFTER_CONFLICT}`);
      if (code === status.FAILED_PRECONDITION) throw new Failure(EXIT.later, details);
      if (code !== status.UNAVAILABLE && code !== status.DEADLINE_EXCEEDED) throw new Error(details);
      cause = details.trim();
    } finally {
      client.close();
    }
  }
  throw new Failure(
    EXIT.later,
    `no node answers at ${targets.join(', ')}; set --address or WEIR_ADDRESS, and --tls if it uses TLS\n${cause}`,
  );
}
