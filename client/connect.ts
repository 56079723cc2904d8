import { hostname } from 'node:os';
import { quote, type WeirError } from '../core/error.js';
import { checkAmount, checkFunction, checkOptionNames, invalid, MAX_WAIT_MS } from '../core/input.js';
import type { OnFailure } from '../core/limits/limit.js';
import { Rules, type RulesDocument } from '../core/rules/rules.js';
import { clientId, MAX_CLIENT_NAME } from '../core/text/client-id.js';
import { DEFAULT_PORT, splitHostPort } from '../core/text/host-port.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { within } from '../runtime/deadline.js';
import { type CredentialOptions, Credentials } from '../wire/credentials.js';
import { grpcTransport } from '../wire/grpc-transport.js';
import type { Transport } from '../wire/transport.js';
import type { Weir } from './api.js';
import { tokenAlarm } from './connection/alarm.js';
import { Link } from './connection/link.js';
import { ListeningClient } from './listening-client.js';
import type { DecisionListener } from './telemetry/refusal.js';
import { Client } from './weir.js';

/** What `connect` and `embed` both take. */
export interface CallerOptions {
  /** What operators see this client as. Default: its host and process id. */
  name?: string | undefined;
  /** Called with each decision and each other refusal, before its caller hears of it. If it throws, no call is harmed. */
  onDecision?: DecisionListener | undefined;
}

export interface ConnectOptions extends CallerOptions, CredentialOptions {
  /** How long a decision may take before it is made without the cluster. Default 250. */
  deadlineMs?: number;
  /** How long `connect` waits for a node before it returns a client that keeps trying. Default 2000. */
  connectTimeoutMs?: number;
  /** What to answer before the first contact, for a rule that `rules` lacks. Default allow. */
  onFailure?: OnFailure;
  /** Rules to follow before the first contact, in the shape of the rules file. */
  rules?: RulesDocument;
  /** Called when the nodes start to refuse this client's token, and every 30 s while they do. */
  onError?: (error: WeirError) => void;
}

export const CALLER_OPTIONS: readonly string[] = ['name', 'onDecision'];
const OPTIONS = ['deadlineMs', 'connectTimeoutMs', 'onFailure', 'rules', 'onError', 'token', 'tls', ...CALLER_OPTIONS];

/** Checks them, and fills in the name. */
export function callerOf({ name, onDecision }: CallerOptions): CallerOptions {
  if (onDecision !== undefined) checkFunction(onDecision, 'onDecision');
  if (name === undefined) return { name: `${hostname()}:${process.pid}`, onDecision };
  if (typeof name === 'string' && name !== '' && name.length <= MAX_CLIENT_NAME) return { name, onDecision };
  throw invalid(`name must be text of 1 to ${MAX_CLIENT_NAME} characters, not ${quote(name)}`);
}

function withPort(address: string): string {
  const { host, port } = splitHostPort(address) ?? {};
  if (host === undefined) throw invalid(`a node's address is HOST or HOST:PORT, not ${quote(address)}`);
  return port === undefined ? `${address}:${DEFAULT_PORT}` : address;
}

function parseAddresses(target: string | readonly string[]): string[] {
  const parts = Array.isArray(target) && target.length > 0 ? target : String(target ?? '').split(',');
  return parts.map((part) => withPort(typeof part === 'string' ? part.trim() : ''));
}

function checkOptions(options: ConnectOptions): void {
  checkOptionNames(options, OPTIONS);
  const { deadlineMs, connectTimeoutMs, onFailure, onError } = options;
  if (onError !== undefined) checkFunction(onError, 'onError');
  if (deadlineMs !== undefined) checkAmount(deadlineMs, 'deadlineMs', MAX_WAIT_MS);
  if (connectTimeoutMs !== undefined) checkAmount(connectTimeoutMs, 'connectTimeoutMs', MAX_WAIT_MS);
  if (onFailure !== undefined && !['local', 'allow', 'deny'].includes(onFailure)) {
    throw invalid(`onFailure must be local, allow or deny, not ${quote(onFailure)}`);
  }
}

/**
 * Connects to a cluster, given some of its nodes (`host:port,host:port`) or one DNS name for them.
 * An outage is no error: the client then follows `onFailure` until a node answers. A refused token is one.
 */
export async function connect(target: string | readonly string[], options: ConnectOptions = {}): Promise<Weir> {
  checkOptions(options);
  const caller = callerOf(options);
  const addresses = parseAddresses(target);
  // The schema is slow to load, and most clients never need it.
  const rules = options.rules && (await import('../core/rules/schema/document.js')).checkRules(options.rules);
  const transport = grpcTransport(new Credentials(options));
  const { client, ready } = openClient(addresses, { ...options, ...caller, rules }, { clock: systemClock, transport });
  await ready;
  return client;
}

/** As `ConnectOptions`, and already checked. */
export interface ClientOptions extends Omit<ConnectOptions, keyof CredentialOptions | 'rules'> {
  rules?: RulesDocument | undefined;
}

export interface OpenedClient {
  /** It serves at once, and follows `onFailure` until a node's first message. */
  readonly client: Client;
  /** Resolves at that message, or after `connectTimeoutMs`. If the token is refused, it rejects and closes the client. */
  readonly ready: Promise<void>;
}

/** Starts a client on any clock and transport. Not public: it is what `connect`, `embed` and the simulation share. */
export function openClient(
  addresses: readonly string[],
  { deadlineMs = 250, connectTimeoutMs = 2000, onFailure = 'allow', rules, onError, name, onDecision }: ClientOptions,
  { clock, transport }: { readonly clock: Clock; readonly transport: Transport },
): OpenedClient {
  let contact = (_denial?: WeirError): void => {};
  const contacted = new Promise<WeirError | undefined>((resolve) => {
    contact = resolve;
  });
  let onDenied: (error: WeirError) => void = contact;
  const id = name === undefined ? clock.uniqueId() : clientId(name, clock.uniqueId());
  const link = new Link(id, addresses, transport, clock, deadlineMs, {
    push: (push) => {
      contact();
      client.follow(push);
    },
    denied: (error) => onDenied(error),
  });
  const parts: ConstructorParameters<typeof Client> = [link, onFailure, () => link.close(), clock];
  const client = onDecision ? new ListeningClient(onDecision, ...parts) : new Client(...parts);
  if (rules) client.setRules(new Rules(rules), false);
  link.find();

  const awaitContact = async (): Promise<void> => {
    const denial = await within(connectTimeoutMs, 'the cluster', contacted, clock).catch(() => link.denial);
    if (denial) {
      await client.close();
      throw denial;
    }
    onDenied = tokenAlarm(onError, clock);
    // A wrong address or certificate looks like an outage, and must not pass unseen.
    if (link.down && !client.closed) {
      process.emitWarning(`no Weir node answers yet: ${link.lastError?.message ?? addresses}`, 'WeirWarning');
    }
  };
  return { client, ready: awaitContact() };
}
