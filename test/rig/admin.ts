import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import { AdminServiceClient, AdminServiceService } from '../../proto/gen/weir/v1/admin.js';

type Service = typeof AdminServiceService;

export interface AdminClient {
  /** Fields that are left out take their defaults. */
  call<Name extends keyof Service>(
    name: Name,
    request?: Partial<ReturnType<Service[Name]['requestDeserialize']>>,
  ): Promise<ReturnType<Service[Name]['responseDeserialize']>>;
  close(): void;
}

export function adminClient(address: string): AdminClient {
  const client = new AdminServiceClient(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  return {
    call(name, request): Promise<never> {
      const blank = AdminServiceService[name].requestDeserialize(Buffer.alloc(0));
      return promisify(client[name].bind(client))({ ...blank, ...request });
    },
    close: () => client.close(),
  };
}
