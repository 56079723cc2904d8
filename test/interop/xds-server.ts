// Runs the Go program in xds/.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { adopt } from '../rig/processes.js';
import { until } from '../rig/servers.js';

export function startXds(port, pair, clientCa, node = 'envoy-ratelimit') {
  const args = [`127.0.0.1:${port}`, node, pair.cert, pair.key, clientCa];
  const child = adopt(spawn('.tools/bin/xds-server', args, { stdio: ['pipe', 'pipe', 'inherit'] }));
  const requests = [];
  createInterface(child.stdout).on('line', (line) => requests.push(JSON.parse(line)));
  const set = (version, ...configs) => child.stdin.write(`${JSON.stringify({ version, configs })}\n`);
  return {
    requests,
    set,
    nacks: () => requests.filter((request) => request.errorDetail),
    acked: (version, nodes = 1) =>
      until(
        `version ${version} is accepted`,
        () => requests.filter((request) => request.versionInfo === version && !request.errorDetail).length >= nodes,
      ),
    stop: async () => child.kill('SIGKILL') && once(child, 'exit'),
  };
}
