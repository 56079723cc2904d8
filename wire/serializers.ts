import { BinaryWriter } from '@bufbuild/protobuf/wire';
import {
  AcquireResponse,
  LimiterServiceService,
  type MessageFns,
  SyncRequest,
  SyncResponse,
} from '../proto/gen/weir/v1/limiter.js';

let spare: BinaryWriter | undefined;

/** The generated serializers grow a new buffer for each message and then copy it twice. */
export function serializerOf<T>(type: Pick<MessageFns<T>, 'encode'>): (message: T) => Buffer {
  return (message) => {
    const writer = spare ?? new BinaryWriter();
    // A writer that threw half way is not used again.
    spare = undefined;
    const bytes = type.encode(message, writer).finish();
    spare = writer;
    return Buffer.from(bytes);
  };
}

const { acquire, sync } = LimiterServiceService;

export const LIMITER_SERVICE: typeof LimiterServiceService = {
  ...LimiterServiceService,
  acquire: { ...acquire, responseSerialize: serializerOf(AcquireResponse) },
  sync: { ...sync, requestSerialize: serializerOf(SyncRequest), responseSerialize: serializerOf(SyncResponse) },
};
