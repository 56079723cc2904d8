// A real kube-apiserver on loopback. It has no controllers and no kubelet, so it stores objects and runs none.
import { execFile } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { startEtcd, until } from '../rig/servers.js';

export async function startApiServer() {
  const folder = scratchFolder();
  const save = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const [etcd, port, token] = [await startEtcd(), await freePort(), randomUUID()];
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = save('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const args = [
    ...['--bind-address=127.0.0.1', '--advertise-address=127.0.0.1', `--secure-port=${port}`],
    ...[`--etcd-servers=${etcd.url}`, `--cert-dir=${folder}`, '--endpoint-reconciler-type=none'],
    ...[`--service-account-key-file=${key}`, `--service-account-signing-key-file=${key}`],
    ...['--service-account-issuer=test', '--service-cluster-ip-range=10.96.0.0/24', '--authorization-mode=RBAC'],
    `--token-auth-file=${save('tokens.csv', `${token},operator,1,system:masters\n`)}`,
    // No controller makes a namespace's default account.
    '--disable-admission-plugins=ServiceAccount',
  ];
  await new Program('kube-apiserver', args, /Serving securely/).start();

  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': join(folder, 'apiserver.crt') };
  const config = {
    'current-context': 'test',
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace: 'weir' } }],
  };
  const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG: save('config', JSON.stringify(config)) };

  /** Runs a program for which this is the only cluster. */
  async function run(command, args, { input = undefined, variables = {} } = {}) {
    const running = promisify(execFile)(command, args, { env: { ...env, ...variables } });
    running.child.stdin.end(input && JSON.stringify(input));
    return (await running).stdout;
  }
  const kubectl = (line, input = undefined) => run('kubectl', line.split(' '), { input });
  await until('the API server is ready', () => kubectl('get --raw /readyz').then(Boolean, () => false), 120_000);
  return {
    run,
    kubectl,
    kubeconfig: env.KUBECONFIG,
    get: async (what) => JSON.parse(await kubectl(`get ${what} -o json`)),
  };
}
