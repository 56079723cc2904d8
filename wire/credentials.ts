import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { type ChannelCredentials, type ChannelOptions, credentials, type experimental, Metadata } from '@grpc/grpc-js';
import { checkOptionNames, invalid } from '../core/input.js';
import { CHANNEL_OPTIONS } from './channel.js';

/** PEM text, or the path of a PEM file, which is read again for each new connection. */
export type Pem = string | Buffer;

export interface TlsOptions {
  /** Signs the nodes' certificates. Default: the public authorities. */
  ca?: Pem | undefined;
  /** For mutual TLS. */
  cert?: Pem | undefined;
  key?: Pem | undefined;
  /** The name in the nodes' certificates. Default: the host in their address. */
  serverName?: string | undefined;
}

export interface CredentialOptions {
  /** A bearer token. */
  token?: string | undefined;
  /** `true` for TLS with the defaults. */
  tls?: boolean | TlsOptions | undefined;
}

function load(pem: Pem | undefined): Buffer | undefined {
  if (typeof pem !== 'string') return pem;
  return pem.includes('-----BEGIN') ? Buffer.from(pem) : readFileSync(pem);
}

/** grpc-js sends an IP address as the TLS server name, which Node warns of. The certificate is still checked against it. */
function withoutIpName(secure: ChannelCredentials): ChannelCredentials {
  const create = secure._createSecureConnector.bind(secure);
  secure._createSecureConnector = (...args): experimental.SecureConnector => {
    const connector = create(...args);
    const { connectionOptions } = connector as { connectionOptions?: { servername?: string | undefined } };
    if (connectionOptions && isIP(connectionOptions.servername ?? '')) connectionOptions.servername = undefined;
    return connector;
  };
  return secure;
}

/** No host matches a wildcard of two labels in Node, and Envoy Gateway issues those. So one may be named as it is written. */
function checkName(name: string, cert: PeerCertificate): Error | undefined {
  // Node escapes the commas within a name.
  const named = name.startsWith('*.') && cert.subjectaltname?.split(', ').includes(`DNS:${name}`);
  return named ? undefined : checkServerIdentity(name, cert);
}

/** How a caller proves itself to a node, and checks the node in turn. */
export class Credentials {
  readonly channelOptions: ChannelOptions;
  private readonly tls: TlsOptions | undefined;
  private readonly token: string | undefined;
  private last: ChannelCredentials;

  constructor({ token, tls }: CredentialOptions) {
    this.token = typeof token === 'string' ? token.trim() : token;
    if (this.token !== undefined && !(typeof this.token === 'string' && /^[!-~]+$/.test(this.token))) {
      throw invalid('the token must be ASCII text with no space, and not empty');
    }
    this.tls = tls === true ? {} : tls || undefined;
    if (this.tls) checkOptionNames(this.tls, ['ca', 'cert', 'key', 'serverName']);
    const name = this.tls?.serverName;
    this.channelOptions = name ? { ...CHANNEL_OPTIONS, 'grpc.ssl_target_name_override': name } : CHANNEL_OPTIONS;
    try {
      this.last = this.read();
    } catch (error) {
      // The message could quote a key that was taken for a path.
      const { code, message } = error as NodeJS.ErrnoException;
      throw invalid(
        `cannot use the TLS options: ${code?.startsWith('EN') ? `a file cannot be read (${code})` : message}`,
      );
    }
  }

  /** While files are half replaced, the last good ones serve. */
  credentials(): ChannelCredentials {
    try {
      this.last = this.read();
    } catch {}
    return this.last;
  }

  metadata(): Metadata {
    const metadata = new Metadata();
    if (this.token) metadata.set('authorization', `Bearer ${this.token}`);
    return metadata;
  }

  private read(): ChannelCredentials {
    const { tls } = this;
    if (!tls) return credentials.createInsecure();
    return withoutIpName(
      credentials.createSsl(load(tls.ca), load(tls.key), load(tls.cert), { checkServerIdentity: checkName }),
    );
  }
}
