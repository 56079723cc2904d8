import { quote, type WeirError } from '../core/error.js';
import { checkAmount, checkFunction, checkOptionNames, invalid, MAX_WAIT_MS } from '../core/input.js';
import type { OnFailure } from '../core/limits/limit.js';
import { Rules, type RulesDocument } from '../core/rules/rules.js';
import { DEFAULT_PORT, splitHostPort } from '../core/text/host-port.js';
import type { SyncResponse } from '../proto/gen/weir/v1/limiter.js';
import { within } from '../runtime/deadline.js';
import { type CredentialOptions, Credentials } from '../wire/credentials.js';
import { tokenAlarm } from './connection/alarm.js';
import { Link } from './connection/link.js';
import { Client, type Weir } from './weir.js';

export interface ConnectOptions extends CredentialOptions {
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

const OPTIONS = ['deadlineMs', 'connectTimeoutMs', 'onFailure', 'rules', 'onError', 'token', 'tls'];

function withPort(address: string): string {
  const { host, port } = splitHostPort(address) ?? {};
  if (host === undefined) throw invalid(`a node's address is HOST or HOST:PORT, not ${quote(address)}`);
  return port === undefined ? `${address}:${DEFAULT_PORT}` : address;
}

function parseAddresses(target: string | readonly string[]): string[] {
  const parts = Array.isArray(target) && target.length > 0 ? target : String(target ?? '').split(',');
  return parts.map((part) => withPort(typeof part === 'string' ? part.trim() : ''));
}

/**
 * Connects to a cluster, given some of its nodes (`host:port,host:port`) or one DNS name for them.
 * An outage is no error: the client then follows `onFailure` until a node answers. A refused token is one.
 */
export async function connect(target: string | readonly string[], options: ConnectOptions = {}): Promise<Weir> {
  checkOptionNames(options, OPTIONS);
  const { deadlineMs = 250, connectTimeoutMs = 2000, onFailure = 'allow', onError } = options;
  if (onError !== undefined) checkFunction(onError, 'onError');
  checkAmount(deadlineMs, 'deadlineMs', MAX_WAIT_MS);
  checkAmount(connectTimeoutMs, 'connectTimeoutMs', MAX_WAIT_MS);
  if (!['local', 'allow', 'deny'].includes(onFailure)) {
    throw invalid(`onFailure must be local, allow or deny, not ${quote(onFailure)}`);
  }
  const addresses = parseAddresses(target);
  // The schema is slow to load, and most clients never need it.
  const standIn = options.rules && (await import('../core/rules/schema/document.js')).checkRules(options.rules);

  let rules = '';
  let contact = (_denial?: WeirError): void => {};
  const contacted = new Promise<WeirError | undefined>((resolve) => {
    contact = resolve;
  });
  let onDenied: (error: WeirError) => void = contact;
  const follow = (push: SyncResponse): void => {
    contact();
    if (push.fleet) client.setFleet(push.fleet);
    if (push.rules !== '' && push.rules !== rules) {
      rules = push.rules;
      client.setRules(new Rules(JSON.parse(rules)));
    }
    client.breakers.follow(push.breakers, push.complete);
    client.bans.follow(push.bans, push.complete);
    if (push.resetKey) client.wasReset(push.resetKey.rule, push.resetKey.key);
  };
  const link = new Link(addresses, new Credentials(options), deadlineMs, { push: follow, denied: (e) => onDenied(e) });
  const client = new Client(link, onFailure, () => link.close());
  if (standIn) client.setRules(new Rules(standIn), false);
  link.find();
  const denial = await within(connectTimeoutMs, 'the cluster', contacted).catch(() => link.denial);
  if (denial) {
    await client.close();
    throw denial;
  }
  onDenied = tokenAlarm(onError);
  // A wrong address or certificate looks like an outage, and must not pass unseen.
  if (link.down)
    process.emitWarning(`no Weir node answers yet: ${link.lastError?.message ?? addresses}`, 'WeirWarning');
  return client;
}
