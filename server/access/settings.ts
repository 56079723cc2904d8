import { invalid } from '../../core/input.js';
import { type Address, formatAddress, isLoopback } from '../support/address.js';
import type { AccessSettings } from './access.js';
import type { CertificateFiles } from './certificates.js';

const SHORTEST_TOKEN = 16;

export interface AccessOptions {
  /** Bearer tokens for services, as a list or joined by commas. Several let you change them one node at a time. */
  clientToken?: string | readonly string[] | undefined;
  /** Bearer tokens for operators. Nodes show each other the first. */
  adminToken?: string | readonly string[] | undefined;
  /** A file of limited tokens, which is watched. With it, every caller needs a token. */
  access?: string | undefined;
  /** Listens beyond loopback with no credentials. */
  open?: boolean | undefined;
  /** As `open`, but only for the client role: the admin role needs a token, even on loopback. */
  openToClients?: boolean | undefined;
  /** PEM files, read again when they change. With a certificate and its key, both ports speak TLS. */
  tlsCert?: string | undefined;
  tlsKey?: string | undefined;
  /** Signs the nodes' certificates. Default: the public authorities. */
  tlsCa?: string | undefined;
  /** Callers, other nodes included, must show a certificate that this signed. */
  tlsClientCa?: string | undefined;
  /** The name in the other nodes' certificates. Default: the host that each advertises. */
  tlsServerName?: string | undefined;
  /** For a `rediss` URL. */
  redisCa?: string | undefined;
  redisCert?: string | undefined;
  redisKey?: string | undefined;
  /** For `https` URLs. */
  etcdCa?: string | undefined;
  etcdCert?: string | undefined;
  etcdKey?: string | undefined;
}

export interface Security {
  readonly access: AccessSettings;
  readonly serverName: string | undefined;
  readonly files: Readonly<Record<'tls' | 'redis' | 'etcd', CertificateFiles>>;
}

export function commaList(value: string | readonly string[] | undefined): string[] {
  return (typeof value === 'string' ? value.split(',') : (value ?? [])).map((item) => item.trim()).filter(Boolean);
}

function tokensOf(value: string | readonly string[] | undefined, flag: string): string[] {
  const tokens = commaList(value);
  // An empty variable is a secret that failed to arrive, and must not leave the role open.
  if (value !== undefined && tokens.length === 0) throw invalid(`${flag} is empty`);
  if (!tokens.every((token) => token.length >= SHORTEST_TOKEN && /^[!-~]+$/.test(token))) {
    throw invalid(`${flag} takes ${SHORTEST_TOKEN} or more ASCII characters with no space; try: openssl rand -hex 24`);
  }
  return tokens;
}

function filesOf(options: AccessOptions, kind: 'tls' | 'redis' | 'etcd'): CertificateFiles {
  const files = { ca: options[`${kind}Ca`], cert: options[`${kind}Cert`], key: options[`${kind}Key`] };
  if (!files.cert !== !files.key) throw invalid(`--${kind}-cert and --${kind}-key go together`);
  return files;
}

export function securityOf(
  options: AccessOptions,
  listening: readonly Address[],
  redis: string | undefined,
  etcd: readonly string[],
): Security {
  const tokens = {
    client: tokensOf(options.clientToken, '--client-token'),
    admin: tokensOf(options.adminToken, '--admin-token'),
  };
  if (tokens.client.some((token) => tokens.admin.includes(token))) {
    throw invalid('--client-token and --admin-token must differ, or every client is an admin');
  }
  const files = {
    tls: { ...filesOf(options, 'tls'), clientCa: options.tlsClientCa },
    redis: filesOf(options, 'redis'),
    etcd: filesOf(options, 'etcd'),
  };
  const given = (kind: keyof typeof files): boolean => Object.values(files[kind]).some(Boolean);
  if (given('tls') && !files.tls.cert) throw invalid('--tls-ca and --tls-client-ca need --tls-cert and --tls-key');
  if (given('redis') && !/^\s*rediss/i.test(redis ?? '')) throw invalid('certificates for Redis need a rediss:// URL');
  if (given('etcd') && !etcd.every((url) => /^https:/i.test(url)))
    throw invalid('certificates for etcd need https:// URLs');

  const mutual = Boolean(options.tlsClientCa);
  // As with an empty token, it must not leave the node open.
  if (options.access === '') throw invalid('--access is empty');
  const guarded = mutual || options.access !== undefined || tokens.client.length + tokens.admin.length > 0;
  const exposed = listening.find((address) => !isLoopback(address));
  const open = options.open === true || options.openToClients === true;
  const adminClosed = options.openToClients === true && options.open !== true;
  if (exposed && !guarded && !open) {
    throw invalid(
      `${formatAddress(exposed)} is open to other machines. Give credentials (--client-token and --admin-token, ` +
        'or --tls-client-ca), or --open to let anyone who reaches it use and change limits',
    );
  }
  if ((guarded || adminClosed) && etcd.length > 0 && tokens.admin.length === 0) {
    throw invalid('a cluster with credentials needs --admin-token, which its nodes show each other');
  }
  return {
    access: { tokens, file: options.access, mutual, open: !exposed || open, adminClosed },
    serverName: options.tlsServerName,
    files,
  };
}
