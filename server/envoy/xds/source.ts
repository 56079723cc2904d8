import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ServiceError } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { quote } from '../../../core/error.js';
import type { DiscoveryResponse } from '../../../proto/gen/envoy/service/discovery/v3/discovery.js';
import { within } from '../../../runtime/deadline.js';
import { Certificates } from '../../access/certificates.js';
import { type EnvoySource, type Offer, type ReadOptions, readAndOffer } from '../../config/envoy/source.js';
import type { Problem } from '../../support/problem.js';
import type { XdsSettings } from './settings.js';
import { AdsStream } from './stream.js';

/** How long a starting node waits for its first config, so that a new replica does not take calls without one. */
const FIRST_CONFIG_MS = 5000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
/** go-control-plane answers a NACK with the same config at once, so the two would spin. */
const REPEATED_NACK_MS = 1000;

/** The same for the same resources, in any order. */
function digestOf({ resources }: DiscoveryResponse): string {
  const each = resources.map(({ typeUrl, value }) => createHash('sha256').update(typeUrl).update(value).digest('hex'));
  return each.sort().join();
}

/** Follows the config of an xDS server, through lost streams and new certificates. */
export class XdsSource implements EnvoySource {
  readonly config = undefined;
  private readonly certificates: Certificates;
  private stream: AdsStream | undefined;
  /** Whether the open stream has brought a config. */
  private answered = false;
  /** Why the last stream ended. */
  private cause = '';
  private last: { digest: string; version: string; error: Error | undefined } | undefined;

  constructor(
    private readonly settings: XdsSettings,
    private readonly options: ReadOptions,
    private readonly log: Logger,
  ) {
    this.certificates = new Certificates('envoy-xds', settings.tls ?? {}, log);
  }

  get problems(): Problem[] {
    if (this.answered) return [];
    const { address, nodeId } = this.settings;
    const text = this.stream?.connected
      ? `The xDS server ${address} has sent no config for the node id ${quote(nodeId)}. Check that it has one.`
      : `The xDS server ${address} cannot be reached, so the Envoy config cannot change: ${this.cause || 'no answer yet'}`;
    return [{ kind: 'xds-down', text }];
  }

  async follow(signal: AbortSignal, _log: Logger, offer: Offer): Promise<void> {
    this.certificates.follow(signal);
    // `run` ends only when the node stops, and the wait must not then keep the process alive.
    const first = new Promise<void>((done) => this.run(signal, (config) => offer(config).then(done)).then(done));
    await within(FIRST_CONFIG_MS, 'the xDS server', first).catch(() => {});
  }

  private async run(signal: AbortSignal, offer: Offer): Promise<void> {
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted; retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS)) {
      const cause = await this.listen(signal, offer).then(
        () => 'the server ended the stream',
        (error: ServiceError) => error.details || error.message,
      );
      if (signal.aborted) return;
      if (this.answered || this.cause === '')
        this.log.warn({ server: this.settings.address, cause }, 'no stream from the xDS server; will try again');
      if (this.answered) retryMs = FIRST_RETRY_MS;
      [this.answered, this.cause] = [false, cause];
      // Replicas that lost one server should not all come back at once.
      await sleep(retryMs * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
    }
  }

  private async listen(signal: AbortSignal, offer: Offer): Promise<void> {
    const stream = new AdsStream(this.settings, this.certificates.pems);
    this.stream = stream;
    try {
      for await (const response of stream.responses(signal)) {
        const error = await this.take(response, signal, offer);
        this.answered = true;
        if (error) stream.nack(response, error.message);
        else stream.ack(response);
      }
    } finally {
      this.stream = undefined;
      stream.close();
    }
  }

  /** Resolves to the error, if the config is refused. */
  private async take(response: DiscoveryResponse, signal: AbortSignal, offer: Offer): Promise<Error | undefined> {
    const { resources, versionInfo: version } = response;
    const digest = digestOf(response);
    // Envoy Gateway sends a new version on any change to a route, mostly with the same limits.
    if (digest === this.last?.digest && !this.last.error) return undefined;
    if (digest === this.last?.digest && version === this.last.version)
      return sleep(REPEATED_NACK_MS, this.last.error, { signal });
    const error = await readAndOffer({ resources, ...this.options }, this.log.child({ version }), offer);
    this.last = { digest, version, error };
    return error;
  }
}
