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
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { splitHostPort } from '../../core/text/host-port.js';
import { within } from '../../runtime/deadline.js';
import type { Pems } from '../access/certificates.js';
import { Coordination, type Entry, type Write } from './coordination.js';
import { EtcdLogin } from './etcd-login.js';

/** A dead node's shards have a new owner about this long after it died. */
const LEASE_SECONDS = 3;
const BEAT_MS = 500;
const CALL_MS = 1500;
/** The list of all records may hold many megabytes of overrides. */
const LIST_MS = 10_000;
const CATCH_UP_MS = 3000;
const SPACE_CHECK_MS = 1000;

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

const isNoSpace = (error: Error): boolean => error.message.includes('database space exceeded');

function entryOf(kv: IKeyValue): Entry {
  return { value: kv.value.toString(), revision: Number(kv.mod_revision), created: Number(kv.create_revision) };
}

/** False if the lease has run out. The stream is ended, since etcd counts a cancelled one as a failed request. */
async function keepAlive(etcd: Etcd3, lease: string): Promise<boolean> {
  const stream = await etcd.leaseClient.leaseKeepAlive();
  const answer = new Promise<{ TTL: string }>((resolve, reject) => {
    stream.on('data', resolve).on('error', reject).write({ ID: lease });
    stream.end();
  });
  try {
    return Number((await within(CALL_MS, 'etcd', answer)).TTL) > 0;
  } catch (error) {
    stream.cancel();
    throw error;
  }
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
  private login = new EtcdLogin(undefined);
  private watch: IDuplexStream<IWatchRequest, IWatchResponse> | undefined;
  private lease: string | undefined;
  /** Counted from when the last acknowledged keep-alive was sent, so it is never later than etcd's own. */
  private leaseEndsAt = 0;
  private host: number;
  private failing = false;
  private noSpace = false;
  /** Asking again would only add to etcd's count of failed requests. */
  private statusDenied = false;
  private spaceCheckedAt = Number.NEGATIVE_INFINITY;
  private currentFrom = 0;
  private running: Promise<void> | undefined;
  private leaving: Promise<void> | undefined;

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

  override get full(): boolean {
    return this.noSpace && this.watch !== undefined;
  }

  async start(): Promise<void> {
    for (let left = this.options.urls.length; left > 0 && !this.connected && !this.full; left--) await this.beat();
    this.running = this.run();
  }

  async write({ key, value, ifRevision, fence, leased }: Write): Promise<boolean> {
    // A full etcd still deletes, which is how room is made.
    if (this.full && value !== undefined) throw new WeirError('unavailable', 'etcd is full (NOSPACE)');
    if (leased && this.leaving) throw new WeirError('unavailable', 'this node has left the cluster');
    if (this.etcd === undefined || !(this.connected || this.full || this.leaving))
      throw new WeirError('unavailable', 'etcd is not answering');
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
    return (await this.call((etcd) => etcd.kv.txn({ compare, success: [operation] }))).succeeded;
  }

  override leave(): Promise<void> {
    this.leaving ??= this.revokeLease();
    return this.leaving;
  }

  async close(): Promise<void> {
    await this.leave();
    this.disconnect();
  }

  private async revokeLease(): Promise<void> {
    this.stopping.abort();
    await this.running;
    // Revoking tells the others at once, instead of when the lease runs out.
    if (this.lease) await this.call((etcd) => etcd.leaseClient.leaseRevoke({ ID: this.lease })).catch(() => {});
  }

  private async call<T>(call: (etcd: Etcd3) => Promise<T>): Promise<T> {
    const { etcd } = this;
    if (etcd === undefined) throw new WeirError('unavailable', 'etcd is not answering');
    return this.login.run(etcd, () => call(etcd));
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    while (await sleep(BEAT_MS, true, { signal }).catch(() => false)) await this.beat();
  }

  private async beat(): Promise<void> {
    try {
      this.etcd ??= this.open();
      const leased = await this.keepLease();
      if (this.watch === undefined) await this.mirror(this.etcd);
      this.noteSpace(!leased || (await this.lacksSpace()));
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
    const { hosts, auth } = this.members[this.host]!;
    this.login = new EtcdLogin(auth);
    const interceptors = auth ? [this.login.interceptor] : [];
    return new Etcd3({
      hosts,
      credentials: ca || cert ? { rootCertificate: ca!, certChain: cert, privateKey: key } : undefined,
      defaultCallOptions: ({ isStream, method }) => ({
        ...(isStream ? {} : { deadline: Date.now() + CALL_MS }),
        interceptors: method === 'authenticate' ? [] : interceptors,
      }),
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

  /** False if etcd is too full to grant one. The node can still read. */
  private async keepLease(): Promise<boolean> {
    const sentAt = performance.now();
    const { lease } = this;
    if (lease !== undefined && !(await this.call((etcd) => keepAlive(etcd, lease)))) this.lease = undefined;
    try {
      this.lease ??= (await this.call((etcd) => etcd.leaseClient.leaseGrant({ TTL: LEASE_SECONDS }))).ID;
    } catch (error) {
      if (isNoSpace(error as Error)) return false;
      throw error;
    }
    this.leaseEndsAt = sentAt + LEASE_SECONDS * 1000;
    return true;
  }

  /** A full etcd goes on renewing leases, so an idle node has to ask. */
  private async lacksSpace(): Promise<boolean> {
    if (performance.now() - this.spaceCheckedAt < SPACE_CHECK_MS) return this.noSpace;
    this.spaceCheckedAt = performance.now();
    try {
      const status = this.statusDenied ? undefined : await this.call((etcd) => etcd.maintenance.status());
      if (status) return status.errors.some((error) => error.includes('NOSPACE'));
    } catch (error) {
      if (!/permission denied/.test((error as Error).message)) return this.noSpace;
      this.statusDenied = true;
    }
    // Where only root may ask: a full etcd refuses even a put whose condition can never hold.
    const key = this.nameOf('space');
    const compare: ICompare[] = [{ key, result: 'Less', target: 'Mod', mod_revision: 0 }];
    return this.call((etcd) => etcd.kv.txn({ compare, success: [{ request_put: { key } }] })).then(
      () => false,
      isNoSpace,
    );
  }

  private noteSpace(noSpace: boolean): void {
    if (noSpace && !this.noSpace) this.options.log.warn('etcd is full; no change is stored');
    if (!noSpace && this.noSpace) this.options.log.info('etcd has room again');
    this.noSpace = noSpace;
  }

  private async mirror(etcd: Etcd3): Promise<void> {
    // '0' is the character after '/'.
    const range = { key: Buffer.from(this.prefix), range_end: Buffer.from(`${this.options.namespace}0`) };
    const { kvs, header } = await this.call(() => etcd.kv.range(range, { deadline: Date.now() + LIST_MS }));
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
    // In order, so that the rules come after the history and the parts that they build on.
    for (const key of [...new Set([...this.copy.keys(), ...listed.keys()])].sort()) this.update(key, listed.get(key));
    this.watch = watch;
  }

  private nameOf(key: string): Buffer {
    return Buffer.from(this.prefix + key);
  }

  private keyOf(kv: IKeyValue): string {
    return kv.key.toString().slice(this.prefix.length);
  }
}
