import { X509Certificate } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { ServerCredentials } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { invalid } from '../../core/input.js';
import { fingerprint, watch } from '../rules/file.js';

type Part = 'ca' | 'cert' | 'key' | 'clientCa';
export type CertificateFiles = { readonly [part in Part]?: string | undefined };
export type Pems = { [part in Part]?: Buffer };

function read(files: CertificateFiles): Pems {
  const pems: Pems = {};
  let reading = '';
  try {
    for (const [part, path] of Object.entries(files) as [Part, string | undefined][]) {
      if (!path) continue;
      reading = path;
      const pem = readFileSync(path);
      // TLS itself takes any text for a list of authorities, and then trusts nobody.
      if (part !== 'key') new X509Certificate(pem);
      pems[part] = pem;
    }
    reading = `${files.cert} with ${files.key}`;
    createSecureContext(pems);
  } catch (error) {
    throw invalid(`cannot use ${reading} for TLS: ${(error as Error).message}`);
  }
  return pems;
}

/** PEM files that are read again when they change. A set that does not fit together leaves the last one in use. */
export class Certificates extends EventEmitter<{ change: [] }> {
  /** Changed in place, so that whoever holds it connects with the newest. */
  readonly pems: Pems;

  constructor(
    private readonly files: CertificateFiles,
    private readonly log: Logger,
  ) {
    super();
    this.pems = read(files);
  }

  get serverOptions(): SecureContextOptions {
    return { cert: this.pems.cert, key: this.pems.key, ca: this.pems.clientCa };
  }

  follow(signal: AbortSignal): void {
    const paths = Object.values(this.files).filter((path): path is string => Boolean(path));
    if (paths.length === 0) return;
    const look = async (): Promise<string> => (await Promise.all(paths.map(fingerprint))).join();
    watch(look, '', signal, async () => this.reload());
  }

  private reload(): void {
    try {
      const pems = read(this.files);
      if (JSON.stringify(pems) === JSON.stringify(this.pems)) return;
      Object.assign(this.pems, pems);
      this.log.info({ file: this.files.cert ?? this.files.ca }, 'certificates reloaded');
      this.emit('change');
    } catch (error) {
      this.log.error({ cause: (error as Error).message }, 'certificates refused; those in use stay');
    }
  }
}

/** For a gRPC port that follows its certificates. */
export class ReloadingCredentials extends ServerCredentials {
  constructor(certificates: Certificates) {
    const mutual = certificates.pems.clientCa !== undefined;
    super({ requestCert: mutual, rejectUnauthorized: mutual }, certificates.serverOptions);
    certificates.on('change', () => this.updateSecureContextOptions(certificates.serverOptions));
  }

  override _equals(other: ServerCredentials): boolean {
    return this === other;
  }
}
