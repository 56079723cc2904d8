// A real Prometheus with the shipped job and alerts. Only what a Pod would get from its mounts is filled in.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse } from 'yaml';
import { freePort, Program, scratchFolder } from '../rig/processes.js';

export async function startPrometheus(kubeconfig, token) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const config = parse(readFileSync('deploy/prometheus/scrape.yaml', 'utf8'));
  const [job] = config.scrape_configs;
  job.kubernetes_sd_configs[0].kubeconfig_file = kubeconfig;
  job.authorization.credentials_file = join(folder, 'token');
  writeFileSync(job.authorization.credentials_file, token);
  const rest = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [resolve('deploy/prometheus/alerts.yaml')],
  };
  writeFileSync(join(folder, 'config'), JSON.stringify({ ...config, ...rest }));
  const flags = [
    `--config.file=${folder}/config`,
    `--storage.tsdb.path=${folder}/data`,
    `--web.listen-address=127.0.0.1:${port}`,
  ];
  const program = await new Program('prometheus', flags, /ready to receive web requests/).start();

  /** The value of each series, by its `pod`, or else under `all`. */
  async function query(expr) {
    const { data } = await (
      await fetch(`http://127.0.0.1:${port}/api/v1/query?query=${encodeURIComponent(expr)}`)
    ).json();
    return Object.fromEntries(data.result.map(({ metric, value }) => [metric.pod ?? 'all', Number(value[1])]));
  }
  return { query, stop: () => program.stop() };
}
