// Runs Pods as processes. A loopback address stands in for each one's wildcard, and for the names that lead to it.
import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Program, scratchFolder } from '../rig/processes.js';

const SUBNET = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
let hosts = 0;

/** Stands in for a read-only root: Node then refuses every write. */
export const READ_ONLY = '--permission --allow-fs-read=* --allow-worker';

/** The Pods that a workload's controller would make. */
export function podsOf({ kind, metadata: { name }, spec }, replicas = spec.replicas ?? 1) {
  const template = (spec.jobTemplate?.spec ?? spec).template;
  return Array.from({ length: replicas }, (_, i) => {
    const claims = (spec.volumeClaimTemplates ?? []).map(({ metadata }) => ({
      name: metadata.name,
      persistentVolumeClaim: { claimName: `${metadata.name}-${name}-${i}` },
    }));
    const dns = kind === 'StatefulSet' && { hostname: `${name}-${i}`, subdomain: spec.serviceName };
    return {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: `${name}-${i}`, labels: template.metadata.labels },
      spec: { ...template.spec, ...dns, volumes: [...(template.spec.volumes ?? []), ...claims] },
    };
  });
}

export function selects(labels, pod) {
  return Object.entries(labels).every(([name, value]) => pod.metadata.labels[name] === value);
}

/** Writes or updates a ConfigMap's files as the kubelet does, by swapping a link. */
export function project(folder, data) {
  const version = mkdtempSync(join(folder, '..version'));
  for (const [name, text] of Object.entries(data)) writeFileSync(join(version, name), text);
  symlinkSync(version, join(folder, '..next'));
  renameSync(join(folder, '..next'), join(folder, '..data'));
  for (const name of Object.keys(data)) {
    try {
      symlinkSync(`..data/${name}`, join(folder, name));
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
    }
  }
}

/** Gives each Pod an address, and each of the Services' names its Pod's. */
export function place(pods, services) {
  const placed = pods.map((pod) => ({ ...pod, status: { podIP: `${SUBNET}.${++hosts}` } }));
  const names = new Map();
  for (const { metadata, spec } of services) {
    for (const pod of placed.filter((pod) => selects(spec.selector, pod))) {
      const member = spec.clusterIP === 'None' && pod.spec.subdomain === metadata.name;
      names.set(member ? `${pod.spec.hostname}.${metadata.name}` : metadata.name, pod.status.podIP);
    }
  }
  return placed.map((pod) => ({ ...pod, names }));
}

/** `objects` holds the Secrets and ConfigMaps. Without an `image`, the Pod's command comes from PATH. */
export async function runPod(pod, objects, image = undefined) {
  const [container] = pod.spec.containers;
  const ip = pod.status.podIP;
  const root = scratchFolder();
  const dataOf = (kind, name) => objects.find((item) => item.kind === kind && item.metadata.name === name).data;

  const mounts = {};
  for (const { name, mountPath, subPath } of container.volumeMounts) {
    if (subPath) throw new Error('a subPath is never updated');
    mounts[name] = root + mountPath;
    mkdirSync(mounts[name], { recursive: true });
    const { configMap } = pod.spec.volumes.find((volume) => volume.name === name);
    if (configMap) project(mounts[name], dataOf('ConfigMap', configMap.name));
  }

  const variables = {};
  const local = (text) =>
    text
      .replace(/\$\((\w+)\)/g, (whole, name) => variables[name] ?? whole)
      .replaceAll('0.0.0.0', ip)
      .replace(/(?<=\/\/|@)[a-z][\w.-]*(?=:\d)/g, (name) => pod.names.get(name) ?? unknown(name))
      .replace(/(?<=^|=)\//, `${root}/`);
  for (const { name, value, valueFrom: { fieldRef, secretKeyRef: secret } = {} } of container.env) {
    if (secret) variables[name] = atob(dataOf('Secret', secret.name)[secret.key]);
    else if (fieldRef) variables[name] = fieldRef.fieldPath.split('.').reduce((object, key) => object[key], pod);
    else variables[name] = local(value);
  }
  const env = { PATH: process.env.PATH, ...image?.env, ...variables };
  if (image) env.NODE_OPTIONS = `${env.NODE_OPTIONS ?? ''} ${READ_ONLY}`;

  const command = [...(container.command ?? image.entrypoint), ...(container.args ?? image.cmd)].map(local);
  const bare = ['-i', '-C', image?.cwd ?? root, ...Object.entries(env).map((pair) => pair.join('='))];
  const program = await new Program('env', [...bare, ...command], /./).start();
  const exec = async (...words) => (await promisify(execFile)('env', [...bare, ...words])).stdout;
  const portOf = (name) => container.ports.find((port) => port.name === name).containerPort;

  async function passes({ httpGet, tcpSocket, exec: run }) {
    if (httpGet) return (await fetch(`http://${ip}:${portOf(httpGet.port)}${httpGet.path}`)).ok;
    // The one such probe is redis-cli, which in a pod finds its server on 127.0.0.1.
    if (run) return Boolean(await exec(run.command[0], '-h', ip, ...run.command.slice(1)));
    const socket = connect(portOf(tcpSocket.port), ip);
    await once(socket, 'connect');
    return Boolean(socket.destroy());
  }
  const probes = [container.startupProbe, container.readinessProbe, container.livenessProbe].filter(Boolean);
  const healthy = async () => (await Promise.all(probes.map((p) => passes(p).catch(() => false)))).every(Boolean);
  return { pod, ip, program, mounts, variables, exec, healthy, address: (port) => `${ip}:${portOf(port)}` };
}

function unknown(name) {
  throw new Error(`no Service gives the name ${name}`);
}
