import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratchFolder } from './processes.js';

/** Paths of PEM files. */
export interface Pair {
  cert: string;
  key: string;
}

function create(name: string, ...extra: string[]): Pair {
  const folder = scratchFolder();
  const pair = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', pair.key];
  const args = ['req', '-x509', '-days', '1', '-subj', `/CN=${name}`, ...key, '-out', pair.cert, ...extra];
  execFileSync('openssl', args, { stdio: 'pipe' });
  return pair;
}

/** A certificate authority that lasts for one test run. */
export class Authority {
  private readonly own: Pair;
  readonly ca: string;

  constructor(name: string) {
    this.own = create(name);
    this.ca = this.own.cert;
  }

  /** Good for a server and for a client. */
  issue(names: string = 'DNS:localhost,IP:127.0.0.1'): Pair {
    const extensions = ['-addext', `subjectAltName=${names}`, '-addext', 'basicConstraints=CA:FALSE'];
    return create('weir-test', '-CA', this.own.cert, '-CAkey', this.own.key, ...extensions);
  }
}
