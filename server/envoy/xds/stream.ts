import { on } from 'node:events';
import { Client, type ClientDuplexStream, connectivityState, Metadata, status } from '@grpc/grpc-js';
import { DiscoveryRequest, DiscoveryResponse } from '../../../proto/gen/envoy/service/discovery/v3/discovery.js';
import { exposingSocket } from '../../../wire/channel.js';
import { Credentials } from '../../../wire/credentials.js';
import type { Pems } from '../../access/certificates.js';
import { CONFIG_TYPE_URL } from '../../config/envoy/resources.js';
import type { XdsSettings } from './settings.js';

const PATH = '/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources';
const TCP_KEEP_ALIVE_MS = 15_000;

/** One state-of-the-world ADS stream, on a connection of its own, subscribed to every rate limit config. */
export class AdsStream {
  private readonly client: Client;
  private readonly call: ClientDuplexStream<DiscoveryRequest, DiscoveryResponse>;
  /**
   * Each stream starts with none. Envoy Gateway numbers its versions from 1 again when it restarts, and sends nothing
   * to a client that claims its current number.
   */
  private accepted = '';

  constructor(
    private readonly settings: XdsSettings,
    pems: Pems,
  ) {
    const own = new Credentials({ tls: settings.tls && { ...pems, serverName: settings.serverName } });
    // A Go server drops a client that pings more than once in five minutes, so TCP finds a dead server instead.
    const credentials = exposingSocket(own.credentials(), (socket) => socket.setKeepAlive(true, TCP_KEEP_ALIVE_MS));
    this.client = new Client(settings.address, credentials, { ...own.channelOptions, 'grpc.keepalive_time_ms': -1 });
    const headers = new Metadata();
    for (const [name, value] of Object.entries(settings.headers)) headers.set(name, value);
    const encode = (request: DiscoveryRequest): Buffer => Buffer.from(DiscoveryRequest.encode(request).finish());
    this.call = this.client.makeBidiStreamRequest(PATH, encode, DiscoveryResponse.decode, headers);
    // Closing it raises an error, when `responses` no longer listens.
    this.call.on('error', () => {});
    this.send('');
  }

  get connected(): boolean {
    return this.client.getChannel().getConnectivityState(false) === connectivityState.READY;
  }

  /** Ends when the server ends the stream. Throws if it breaks, or the signal aborts. */
  async *responses(signal: AbortSignal): AsyncGenerator<DiscoveryResponse> {
    for await (const [response] of on(this.call, 'data', { signal, close: ['end'], highWaterMark: 1 })) {
      if (response.typeUrl === CONFIG_TYPE_URL) yield response;
    }
  }

  ack({ versionInfo, nonce }: DiscoveryResponse): void {
    this.accepted = versionInfo;
    this.send(nonce);
  }

  nack({ nonce }: DiscoveryResponse, message: string): void {
    this.send(nonce, { code: status.INVALID_ARGUMENT, message });
  }

  close(): void {
    this.call.cancel();
    this.client.close();
  }

  private send(responseNonce: string, errorDetail?: DiscoveryRequest['errorDetail']): void {
    const node = { id: this.settings.nodeId, metadata: this.settings.nodeMetadata };
    this.call.write({ versionInfo: this.accepted, node, typeUrl: CONFIG_TYPE_URL, responseNonce, errorDetail });
  }
}
