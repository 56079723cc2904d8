import { promisify } from 'node:util';
import type { Etcd3 } from 'etcd3';

interface Pool {
  hosts: [{ getServiceClient(name: 'Auth'): { authenticate: () => void } }];
  authenticator: {
    getCredentialsFromHost(host: string, name: string, password: string, call: object): Promise<string>;
  };
}

/**
 * etcd3 logs in over a channel that ignores `grpcOptions` and is never closed, so the password would follow
 * a proxy variable and each new attempt would leak a channel. This makes it use its one member's own.
 */
export function withDirectLogin(etcd: Etcd3): Etcd3 {
  const { hosts, authenticator } = (etcd as unknown as { pool: Pool }).pool;
  authenticator.getCredentialsFromHost = async (_, name, password, call): Promise<string> => {
    const auth = hosts[0].getServiceClient('Auth');
    const authenticate = promisify<object, object, { token: string }>(auth.authenticate.bind(auth));
    return (await authenticate({ name, password }, call)).token;
  };
  return etcd;
}
