import type { Socket } from 'node:net';
import type { ChannelCredentials, ChannelOptions, experimental } from '@grpc/grpc-js';

export const CHANNEL_OPTIONS: ChannelOptions = {
  // Each channel gets a connection of its own, to a random one of the addresses behind a name.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config': JSON.stringify({ loadBalancingConfig: [{ pick_first: { shuffleAddressList: true } }] }),
  'grpc.service_config_disable_resolution': 1,
  'grpc.keepalive_time_ms': 5000,
  'grpc.keepalive_timeout_ms': 3000,
  'grpc.initial_reconnect_backoff_ms': 100,
  'grpc.max_reconnect_backoff_ms': 1000,
  // A retry could charge twice.
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.max_receive_message_length': 64 * 1024 * 1024,
};

/**
 * grpc-js keeps the process alive for as long as a stream is open, and has no option against it. Its
 * credentials are the one place that is handed the socket, which lets the caller unref it.
 */
export function exposingSocket(base: ChannelCredentials, onSocket: (socket: Socket) => void): ChannelCredentials {
  const exposing: ChannelCredentials = Object.create(base);
  exposing._createSecureConnector = (...args): experimental.SecureConnector => {
    const connector = base._createSecureConnector(...args);
    const connect = connector.connect.bind(connector);
    connector.connect = async (socket): Promise<experimental.SecureConnectResult> => {
      const result = await connect(socket);
      onSocket(result.socket);
      return result;
    };
    return connector;
  };
  return exposing;
}
