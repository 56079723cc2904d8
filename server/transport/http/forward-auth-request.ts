// Rebuilds the visitor's request from what a proxy sends. A proxy passes on the headers that it does not set, so only
// those that the options name are believed, and none stands in for another.
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { GateRequest } from '../../../client/gateway/types.js';
import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';
import { envoyTargetOf, type ForwardAuthOptions } from './forward-auth-options.js';
import { forwardedAddresses } from './forwarded.js';

interface RequestLine {
  readonly method: string;
  readonly target: string;
  readonly host: string | undefined;
}

function needed({ headers }: IncomingMessage, name: string): string {
  const value = headers[name.toLowerCase()];
  if (typeof value !== 'string') throw invalid(`the proxy must set ${name}`);
  return value;
}

function fromXForwarded(incoming: IncomingMessage): RequestLine {
  return {
    target: needed(incoming, 'X-Forwarded-Uri'),
    method: needed(incoming, 'X-Forwarded-Method'),
    host: incoming.headers['x-forwarded-host'] as string | undefined,
  };
}

/** The URL's host is the visitor's own Host header, where a `?` or a `#` would hide the path. */
function fromIngressNginx(incoming: IncomingMessage): RequestLine {
  const url = needed(incoming, 'X-Original-URL');
  const [, host, target] = /^\w+:\/\/([^/?#]*)(\/.*)$/s.exec(url) ?? [];
  if (target === undefined) throw invalid(`X-Original-URL must have a scheme, a host and a path, not ${quote(url)}`);
  return { target, method: needed(incoming, 'X-Original-Method'), host };
}

function fromEnvoy(incoming: IncomingMessage): RequestLine {
  const target = envoyTargetOf(incoming);
  if (target === undefined) throw invalid("proxy=envoy must be the last option, and the request's path must follow it");
  return { target, method: incoming.method!, host: incoming.headers.host };
}

const READERS = { 'ingress-nginx': fromIngressNginx, envoy: fromEnvoy };

/** The request as the proxy met it. Its peer is the last address, which the proxy appended. */
export function requestOf(
  incoming: IncomingMessage,
  { proxy, address }: Pick<ForwardAuthOptions, 'proxy' | 'address'>,
  onEnd: GateRequest['onEnd'],
): GateRequest {
  const { method, target, host } = (proxy ? READERS[proxy] : fromXForwarded)(incoming);
  const hops =
    address === 'forwarded'
      ? forwardedAddresses(needed(incoming, 'Forwarded')).join(',')
      : needed(incoming, 'X-Forwarded-For');
  const comma = hops.lastIndexOf(',');
  const original: IncomingHttpHeaders = {
    ...incoming.headers,
    'x-forwarded-for': hops.slice(0, Math.max(0, comma)),
    host,
  };
  return {
    method,
    path: target.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`),
    address: hops.slice(comma + 1).trim(),
    grpc: /^application\/grpc/i.test(original['content-type'] ?? ''),
    header: (name) => original[name],
    onEnd,
  };
}
