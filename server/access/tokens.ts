import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { readText } from '../config/file.js';
import { audit } from '../support/audit.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { fingerprint, watch } from '../support/watch.js';
import type { Caller, Role } from './caller.js';
import { digestOf } from './digest.js';
import type { Grant } from './grant.js';
import { parseTokens } from './token-file.js';

/** The tokens of the access file, as it last was when it could be read. */
export class Tokens implements ProblemSource {
  problems: readonly Problem[] = [];
  private grants = new Map<string, Grant>();
  private readonly listeners = new Set<() => void>();
  private readonly taken: string[];

  private constructor(
    private readonly file: string,
    private readonly known: string,
    { client, admin }: Record<Role, readonly string[]>,
  ) {
    this.taken = [...client, ...admin].map((token) => digestOf(token).toString('hex'));
  }

  /** Rejects if the file is bad. */
  static async open(file: string, others: Record<Role, readonly string[]>): Promise<Tokens> {
    // Taken before the read, so that an edit between the two is noticed.
    const tokens = new Tokens(file, await fingerprint(file), others);
    tokens.grants = await tokens.read();
    return tokens;
  }

  /** Undefined unless the file has a token with this digest. */
  callerOf(digest: Buffer, address: string): Caller | undefined {
    const hex = digest.toString('hex');
    const grant = this.grants.get(hex);
    const watch: Caller['watch'] = (changed) => {
      let last = grant;
      const listener = (): void => {
        const before = last;
        last = this.grants.get(hex);
        if (!isDeepStrictEqual(last, before)) changed(last);
      };
      this.listeners.add(listener);
      return () => this.listeners.delete(listener);
    };
    return grant && { name: `token ${grant.token}`, role: 'client', address, grant, watch };
  }

  /** Reloads the file when it changes, until the signal aborts. */
  follow(signal: AbortSignal, log: Logger): void {
    const reload = async (): Promise<void> => {
      try {
        this.replace(await this.read(), log);
      } catch (error) {
        const cause = (error as Error).message;
        this.problems = [
          { kind: 'access-file', text: `The access file was refused, so the old tokens stay: ${cause}` },
        ];
        log.error({ cause }, 'access file refused; the tokens in force stay');
      }
    };
    watch(() => fingerprint(this.file), this.known, signal, reload);
  }

  private async read(): Promise<Map<string, Grant>> {
    return parseTokens(await readText(this.file), this.file, this.taken);
  }

  private replace(grants: Map<string, Grant>, log: Logger): void {
    const changed = new Set<string>();
    for (const digest of [...this.grants.keys(), ...grants.keys()]) {
      const both = [this.grants.get(digest), grants.get(digest)];
      if (isDeepStrictEqual(both[0], both[1])) continue;
      for (const grant of both) if (grant) changed.add(grant.token);
    }
    this.grants = grants;
    this.problems = [];
    for (const listener of this.listeners) listener();
    if (changed.size > 0) audit(log, { name: 'access file', address: '' }, 'change tokens', { tokens: [...changed] });
  }
}
