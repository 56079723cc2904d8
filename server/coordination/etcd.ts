import { unescape as decode } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { noop } from 'cockatiel';
import {
  Etcd3,
  type ICompare,
  type IDuplexStream,
  type IKeyValue,
  type IOptions,
  type IWatchRequest,
  type IWatchResponse,
} from 'etcd3';
import type { Logger } from 'pino';
import { within } from '../../client/deadline.js';
import { WeirError } from '../../core/error.js';
import { splitHostPort } from '../../core/host-port.js';
import { invalid } from '../../core/input.js';
import type { Pems } from '../access/certificates.js';
import { Coordination, type Entry, type Write } from './coordination.js';
import { withDirectLogin } from './etcd-login.js';

/** A dead node's shards have a new owner about this long after it died. */
const LEASE_SECONDS = 3;
const BEAT_MS = 500;
const CALL_MS = 1500;
const CATCH_UP_MS = 3000;

export interface EtcdOptions {
  urls: readonly string[];
  tls?: Pems;
  namespace: string;
  log: Logger;
}

/** No error repeats the URL, which may hold a password. */
function parseUrl(text: string): Pick<IOptions, 'hosts' | 'auth'> {
  const [, scheme = '', user, password = '', address = ''] =
    /^(https?:\/\/)?(?:([^:@/]+):([^/]*)@)?([^@/]+)\/?$/i.exec(text) ?? [];
  const { host, port } = splitHostPort(address) ?? {};
  if (host === undefined || port === undefined)
    throw invalid('an etcd URL must look like http://HOST:PORT or https://USER:PASSWORD@HOST:PORT');
  return {
    hosts: scheme.toLowerCase() + address,
    auth: user ? { username: decode(user), password: decode(password) } : undefined,
  };
}

function entryOf(kv: IKeyValue): Entry {
  return { value: kv.value.toString(), revision: Number(kv.mod_revision), created: Number(kv.create_revision) };
}

/**
 * Coordination through etcd. It uses etcd3's plain calls only, because its lease, election and watcher each
 * hide a failure. After any fault it starts over with a new connection, a fresh list and a watch from there.
 */
export class EtcdCoordination extends Coordination {
  private readonly prefix: string;
  private readonly members: Pick<IOptions, 'hosts' | 'auth'>[];
  private readonly stopping = new AbortController();
  private etcd: Etcd3 | undefined;
  private watch: IDuplexStream<IWatchRequest, IWatchResponse> | undefined;
  private lease: string | undefined;
  /** Counted from when the last acknowledged keep-alive was sent, so it is never later than etcd's own. */
  private leaseEndsAt = 0;
  private host: number;
  private failing = false;
  private currentFrom = 0;
  private running: Promise<void> | undefined;

  constructor(private readonly options: EtcdOptions) {
    super();
    this.members = options.urls.map(parseUrl);
    this.prefix = `${options.namespace}/`;
    this.host = Math.floor(Math.random() * options.urls.length);
  }

  get connected(): boolean {
    return this.watch !== undefined && performance.now() < this.leaseEndsAt;
  }

  override get current(): boolean {
    return this.connected && performance.now() >= this.currentFrom;
  }

  async start(): Promise<void> {
    for (let left = this.options.urls.length; left > 0 && !this.connected; left--) await this.beat();
    this.running = this.run();
  }

  async write({ key, value, ifRevision, fence, leased }: Write): Promise<boolean> {
    if (this.etcd === undefined || !this.connected) throw new WeirError('unavailable', 'etcd is not answering');
    const name = this.nameOf(key);
    const compare: ICompare[] = [];
    if (ifRevision !== undefined) compare.push({ key: name, result: 'Equal', target: 'Mod', mod_revision: ifRevision });
    if (fence) {
      compare.push({ key: this.nameOf(fence.key), result: 'Equal', target: 'Create', create_revision: fence.created });
    }
    const operation =
      value === undefined
        ? { request_delete_range: { key: name } }
        : { request_put: { key: name, value: Buffer.from(value), lease: leased ? this.lease : undefined } };
    return (await this.etcd.kv.txn({ compare, success: [operation] })).succeeded;
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.running;
    // Revoking tells the others at once, instead of when the lease runs out.
    if (this.lease) await this.etcd?.leaseClient.leaseRevoke({ ID: this.lease }).catch(() => {});
    this.disconnect();
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    while (await sleep(BEAT_MS, true, { signal }).catch(() => false)) await this.beat();
  }

  private async beat(): Promise<void> {
    try {
      this.etcd ??= withDirectLogin(this.open());
      await this.keepLease(this.etcd);
      if (this.watch === undefined) await this.mirror(this.etcd);
      if (this.failing) {
        this.options.log.info('etcd is back');
        this.currentFrom = performance.now() + CATCH_UP_MS;
      }
      this.failing = false;
    } catch (error) {
      if (!this.failing)
        this.options.log.warn({ cause: (error as Error).message }, 'etcd failed; going on from the last state');
      this.failing = true;
      this.disconnect();
    }
  }

  /** One member at a time, so that the keep-alive also tests the connection that the watch is on. */
  private open(): Etcd3 {
    this.host = (this.host + 1) % this.options.urls.length;
    const { ca, cert, key } = this.options.tls ?? {};
    return new Etcd3({
      ...this.members[this.host]!,
      credentials: ca || cert ? { rootCertificate: ca!, certChain: cert, privateKey: key } : undefined,
      defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + CALL_MS }),
      // Its retries repeat writes, and its breaker would hold us off after etcd is back.
      faultHandling: { global: noop, host: () => noop },
      grpcOptions: {
        'grpc.use_local_subchannel_pool': 1,
        'grpc.enable_http_proxy': 0,
        'grpc.max_receive_message_length': -1,
      },
    });
  }

  private disconnect(): void {
    this.watch?.cancel();
    this.watch = undefined;
    this.etcd?.close();
    this.etcd = undefined;
  }

  private async keepLease(etcd: Etcd3): Promise<void> {
    const sentAt = performance.now();
    if (this.lease !== undefined) {
      const stream = await etcd.leaseClient.leaseKeepAlive();
      const answer = new Promise<{ TTL: string }>((resolve, reject) => {
        stream.on('data', resolve).on('error', reject).write({ ID: this.lease });
      });
      const { TTL } = await within(CALL_MS, 'etcd', answer).finally(() => stream.cancel());
      if (Number(TTL) <= 0) this.lease = undefined;
    }
    this.lease ??= (await etcd.leaseClient.leaseGrant({ TTL: LEASE_SECONDS })).ID;
    this.leaseEndsAt = sentAt + LEASE_SECONDS * 1000;
  }

  private async mirror(etcd: Etcd3): Promise<void> {
    // '0' is the character after '/'.
    const range = { key: Buffer.from(this.prefix), range_end: Buffer.from(`${this.options.namespace}0`) };
    const { kvs, header } = await etcd.kv.range(range);
    const watch = await etcd.watchClient.watch();
    const lost = (): void => {
      if (this.watch !== watch) return;
      this.watch = undefined;
      watch.cancel();
    };
    watch.on('error', lost).on('end', lost);
    watch.on('data', ({ canceled, events }) => {
      if (canceled) lost();
      if (this.watch !== watch) return;
      for (const { type, kv } of events) this.update(this.keyOf(kv), type === 'Put' ? entryOf(kv) : undefined);
    });
    watch.write({ create_request: { ...range, start_revision: Number(header.revision) + 1 } });
    const listed = new Map(kvs.map((kv) => [this.keyOf(kv), entryOf(kv)]));
    for (const key of new Set([...this.copy.keys(), ...listed.keys()])) this.update(key, listed.get(key));
    this.watch = watch;
  }

  private nameOf(key: string): Buffer {
    return Buffer.from(this.prefix + key);
  }

  private keyOf(kv: IKeyValue): string {
    return kv.key.toString().slice(this.prefix.length);
  }
}
