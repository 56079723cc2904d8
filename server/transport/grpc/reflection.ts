import { BinaryReader } from '@bufbuild/protobuf/wire';
import { ReflectionService } from '@grpc/reflection';
import { readDescriptorSet } from '../descriptors.js';

/** Serves the descriptors that buf built. Those that proto-loader makes get maps wrong, and grpcurl refuses them. */
export function reflection(): ReflectionService {
  const set = new BinaryReader(readDescriptorSet());
  const fileDescriptorProtos: Buffer[] = [];
  while (set.pos < set.len) {
    set.tag();
    fileDescriptorProtos.push(Buffer.from(set.bytes()));
  }
  return new ReflectionService({ all: { fileDescriptorProtos } } as never);
}
