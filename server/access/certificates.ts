import { createPrivateKey, X509Certificate } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import type { Logger } from 'pino';
import { invalid } from '../../core/input.js';
import { fingerprint, watch } from '../support/watch.js';

type Part = 'ca' | 'cert' | 'key' | 'clientCa';
export type CertificateFiles = { readonly [part in Part]?: string | undefined };
export type Pems = { [part in Part]?: Buffer };

/** Names the flag and never the path, which may be a key that was pasted in its place. */
function attempt<T>(flags: string, use: () => T): T {
  try {
    return use();
  } catch (error) {
    const { syscall, code, message } = error as NodeJS.ErrnoException;
    throw invalid(`cannot use ${flags}: ${syscall ? `it must name a PEM file that can be read (${code})` : message}`);
  }
}

function readPem(part: Part, path: string): Buffer {
  const pem = readFileSync(path);
  if (part === 'key') createPrivateKey(pem);
  // TLS itself takes any text for a list of authorities, and trusts only those before the first flaw.
  else
    for (const each of pem.toString().split(/(?<=-----END CERTIFICATE-----)(?=.*?-----BEGIN CERT)/s))
      new X509Certificate(each);
  return pem;
}

function read(kind: string, files: CertificateFiles): Pems {
  const pems: Pems = {};
  for (const [part, path] of Object.entries(files) as [Part, string | undefined][]) {
    if (path) pems[part] = attempt(`--${kind}-${part.replace('Ca', '-ca')}`, () => readPem(part, path));
  }
  const { cert, key } = pems;
  attempt(`--${kind}-cert with --${kind}-key`, () => {
    // TLS itself lets a key of another type pass, and then fails every handshake.
    if (cert && key && !new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
      throw new Error('the key belongs to another certificate');
    }
    createSecureContext(pems);
  });
  return pems;
}

/** PEM files that are read again when they change. A set that does not fit together leaves the last one in use. */
export class Certificates extends EventEmitter<{ change: [] }> {
  /** Changed in place, so that whoever holds it connects with the newest. */
  readonly pems: Pems;

  constructor(
    private readonly kind: string,
    private readonly files: CertificateFiles,
    private readonly log: Logger,
  ) {
    super();
    this.pems = read(kind, files);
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
      const pems = read(this.kind, this.files);
      if (JSON.stringify(pems) === JSON.stringify(this.pems)) return;
      Object.assign(this.pems, pems);
      this.log.info({ file: this.files.cert ?? this.files.ca }, 'certificates reloaded');
      this.emit('change');
    } catch (error) {
      this.log.error({ cause: (error as Error).message }, 'certificates refused; those in use stay');
    }
  }
}
