// ioredis sends no SNI, and checks a certificate against whatever address it has for the server.
import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';

/**
 * The TLS options that name one server. A Cluster and a sentinel give their servers as IP addresses by default, so a
 * server that is known only by its address may also show a certificate for one of the URL's host names.
 */
export function identityOf(host: string, urlHosts: readonly string[]): ConnectionOptions {
  if (!isIP(host)) return { servername: host };
  const names = urlHosts.filter((each) => !isIP(each));
  return {
    servername: names[0],
    checkServerIdentity: (_, cert) =>
      names.some((name) => !checkServerIdentity(name, cert)) ? undefined : checkServerIdentity(host, cert),
  };
}

/** Adds the certificates by reference: they are replaced in place when their files change. */
export function withCertificates(options: ConnectionOptions, certificates: ConnectionOptions): ConnectionOptions {
  for (const name of Object.keys(certificates) as (keyof ConnectionOptions)[]) {
    Object.defineProperty(options, name, { enumerable: true, get: () => certificates[name] });
  }
  // ioredis's debug log prints a node's options as JSON, which must not show the key.
  return Object.defineProperty(options, 'toJSON', { value: () => 'TLS' });
}

/** ioredis writes an IPv6 address with no brackets. */
export function splitNodeKey(key: string): { host: string; port: number } {
  const colon = key.lastIndexOf(':');
  return { host: key.slice(0, colon), port: Number(key.slice(colon + 1)) };
}
