// The two ways in which a load test asks for a decision.
import { connect } from '../../../client/connect.js';
import { LimiterServiceClient } from '../../../proto/gen/weir/v1/limiter.js';
import { type CredentialOptions, Credentials } from '../../../wire/credentials.js';

export const TIMEOUT_MS = 5000;

export interface Target {
  readonly via: 'sdk' | 'grpc';
  readonly addresses: readonly string[];
  readonly credentials: CredentialOptions;
  readonly rule: string;
  readonly cost: number;
}

export interface Answer {
  readonly allowed?: boolean | undefined;
  readonly degraded: boolean;
}

/** One connection. */
export interface LoadClient {
  acquire(key: string): Promise<Answer>;
  close(): Promise<void> | void;
}

async function sdkCaller({ addresses, credentials, rule, cost }: Target): Promise<LoadClient> {
  const weir = await connect(addresses, credentials);
  const options = { cost };
  return { acquire: (key) => weir.acquire(rule, key, options), close: () => weir.close() };
}

async function unaryCaller(
  { addresses, credentials: options, rule, cost }: Target,
  index: number,
): Promise<LoadClient> {
  const credentials = new Credentials(options);
  const address = addresses[index % addresses.length]!;
  const client = new LimiterServiceClient(address, credentials.credentials(), credentials.channelOptions);
  // Keeps the handshake out of the first latencies. A node that is down shows as failed calls.
  await new Promise((resolve) => client.waitForReady(Date.now() + TIMEOUT_MS, resolve));
  const metadata = credentials.metadata();
  return {
    acquire: (key) =>
      new Promise((resolve, reject) => {
        const request = { checks: [{ rule, key, cost }], peek: false, breaker: undefined, client: '' };
        client.acquire(request, metadata, { deadline: Date.now() + TIMEOUT_MS }, (error, answer) =>
          error ? reject(error) : resolve(answer),
        );
      }),
    close: () => client.close(),
  };
}

export function openCallers(target: Target, count: number): Promise<LoadClient[]> {
  const open = target.via === 'sdk' ? sdkCaller : unaryCaller;
  return Promise.all(Array.from({ length: count }, (_, index) => open(target, index)));
}
