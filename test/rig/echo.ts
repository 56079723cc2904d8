// A gRPC service of strings, with a method of each kind, for the interceptors.
import { promisify } from 'node:util';
import {
  type Client,
  credentials,
  type Interceptor,
  type MethodDefinition,
  makeGenericClientConstructor,
  Server,
  ServerCredentials,
  type ServerInterceptor,
  type UntypedServiceImplementation,
} from '@grpc/grpc-js';

function method(name: string, requestStream: boolean, responseStream: boolean): MethodDefinition<string, string> {
  const write = (text: string): Buffer => Buffer.from(text);
  return {
    path: `/test.Echo/${name}`,
    requestStream,
    responseStream,
    requestSerialize: write,
    responseSerialize: write,
    requestDeserialize: String,
    responseDeserialize: String,
  };
}

const ECHO: Record<string, MethodDefinition<string, string>> = {
  get: method('Get', false, false),
  put: method('Put', false, false),
  list: method('List', false, true),
  upload: method('Upload', true, false),
  chat: method('Chat', true, true),
};

export async function startEcho(
  handlers: UntypedServiceImplementation,
  sides: { server?: ServerInterceptor[]; client?: Interceptor[] },
): Promise<{ client: Client; stop(): void }> {
  const server = new Server({ interceptors: sides.server ?? [] });
  server.addService(ECHO, handlers);
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());
  const Echo = makeGenericClientConstructor(ECHO, 'Echo');
  const options = { interceptors: sides.client ?? [], 'grpc.enable_http_proxy': 0 };
  const client = new Echo(`127.0.0.1:${port}`, credentials.createInsecure(), options);
  const stop = (): void => {
    client.close();
    server.forceShutdown();
  };
  return { client, stop };
}
