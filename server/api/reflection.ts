import { readFileSync } from 'node:fs';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { ReflectionService } from '@grpc/reflection';
import { assetPath } from '../assets.js';

/** Serves the descriptors that buf built. Those that proto-loader makes get maps wrong, and grpcurl refuses them. */
export function reflection(): ReflectionService {
  const set = new BinaryReader(readFileSync(assetPath('dist/proto/descriptors.binpb')));
  const fileDescriptorProtos: Buffer[] = [];
  while (set.pos < set.len) {
    set.tag();
    fileDescriptorProtos.push(Buffer.from(set.bytes()));
  }
  return new ReflectionService({ all: { fileDescriptorProtos } } as never);
}
