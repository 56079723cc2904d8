import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';
import type { CertificateFiles } from '../../access/certificates.js';
import { commaList } from '../../access/settings.js';
import type { EnvoyOptions } from '../../config/envoy/options.js';
import { formatAddress, parseAddress } from '../../support/address.js';

export interface XdsSettings {
  readonly address: string;
  readonly nodeId: string;
  readonly nodeMetadata: Record<string, string>;
  readonly headers: Record<string, string>;
  /** Undefined for no TLS. */
  readonly tls: CertificateFiles | undefined;
  readonly serverName: string | undefined;
}

/** The error does not repeat the text, since a header may hold a token. */
function pairsOf(text: string | undefined, pattern: RegExp, fault: string): Record<string, string> {
  return Object.fromEntries(
    commaList(text).map((pair) => {
      const [, name, value] = pattern.exec(pair) ?? [];
      if (name === undefined) throw invalid(fault);
      return [name, value!];
    }),
  );
}

/** Undefined if the config does not come from xDS. */
export function xdsSettingsOf(options: EnvoyOptions): XdsSettings | undefined {
  const { envoyXds, envoyXdsCa: ca, envoyXdsCert: cert, envoyXdsKey: key, envoyXdsServerName: serverName } = options;
  if (!envoyXds) {
    if (Object.entries(options).some(([name, value]) => name.startsWith('envoyXds') && value))
      throw invalid('the other settings of xDS need --envoy-xds');
    return undefined;
  }
  if (options.envoyConfig) throw invalid('give --envoy-config or --envoy-xds, not both');
  if (!cert !== !key) throw invalid('--envoy-xds-cert and --envoy-xds-key go together');
  if (serverName && !/^[\w.:-]+$/.test(serverName))
    throw invalid(`--envoy-xds-server-name must be a host name, not ${quote(serverName)}`);
  return {
    address: formatAddress(parseAddress(envoyXds.replace(/^dns:\/\/\//, ''), '--envoy-xds')),
    nodeId: options.envoyXdsNode || 'default',
    nodeMetadata: pairsOf(options.envoyXdsMetadata, /^([^=]+)=(.*)$/, '--envoy-xds-metadata takes NAME=VALUE,...'),
    headers: pairsOf(
      options.envoyXdsHeaders,
      /^([\w.-]+)(?<!-bin): *([ -~]*)$/i,
      '--envoy-xds-headers takes NAME:VALUE,... in ASCII',
    ),
    tls: options.envoyXdsTls || ca || cert || serverName ? { ca, cert, key } : undefined,
    serverName: serverName || undefined,
  };
}
