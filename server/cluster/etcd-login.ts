import { InterceptingCall, type Interceptor } from '@grpc/grpc-js';
import type { Etcd3, IOptions } from 'etcd3';

/** How etcd refuses a token that has expired, or a JWT from before a change of users. The call has done nothing. */
const REFUSALS = /invalid auth token|revision of auth store is old|revision in header is old/;
const STALE = 'etcd refused the token of the last login';

/**
 * The login of one connection. etcd3's own renews a token only on unary calls and only when it has expired, and
 * sends the password over a channel that follows proxy variables and is never closed.
 */
export class EtcdLogin {
  private token: string | undefined;
  private renewing: Promise<void> | undefined;

  constructor(private readonly user: IOptions['auth']) {}

  /** For every call but the login itself. */
  readonly interceptor: Interceptor = (options, nextCall) =>
    new InterceptingCall(nextCall(options), {
      start: (metadata, _, next): void => {
        if (this.token !== undefined) metadata.set('token', this.token);
        next(metadata, {
          // With etcd's own error message, etcd3 would repeat the call without end.
          onReceiveStatus: (status, pass) =>
            pass(REFUSALS.test(status.details) ? { ...status, details: STALE } : status),
        });
      },
    });

  /** Makes a call, and once more after a new login if its token is refused. */
  async run<T>(etcd: Etcd3, call: () => Promise<T>): Promise<T> {
    if (this.user === undefined) return call();
    if (this.token === undefined) await this.renew(etcd);
    const used = this.token;
    try {
      return await call();
    } catch (error) {
      if (!(error as Error).message.includes(STALE)) throw error;
      if (this.token === used) await this.renew(etcd);
      return call();
    }
  }

  private renew(etcd: Etcd3): Promise<void> {
    this.renewing ??= etcd.auth
      .authenticate({ name: this.user!.username, password: this.user!.password })
      .then(({ token }) => {
        this.token = token;
      })
      .finally(() => {
        this.renewing = undefined;
      });
    return this.renewing;
  }
}
