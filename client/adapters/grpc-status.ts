import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { Metadata, type StatusObject, type status } from '@grpc/grpc-js';

export const PUSHBACK = 'grpc-retry-pushback-ms';
const RETRY_INFO = 'type.googleapis.com/google.rpc.RetryInfo';
const { LengthDelimited, Varint } = WireType;

/** A google.rpc.Status with one detail: an Any that holds a RetryInfo that holds a Duration. */
function withRetryInfo(code: status, message: string, ms: number): Buffer {
  const writer = new BinaryWriter();
  writer.tag(1, Varint).int32(code).tag(2, LengthDelimited).string(message);
  writer.tag(3, LengthDelimited).fork().tag(1, LengthDelimited).string(RETRY_INFO);
  writer.tag(2, LengthDelimited).fork().tag(1, LengthDelimited).fork();
  writer.tag(1, Varint).int64(Math.floor(ms / 1000));
  writer.tag(2, Varint).int32((ms % 1000) * 1e6);
  return Buffer.from(writer.join().join().join().finish());
}

export function plainStatus(code: status, message: string, metadata: Metadata = new Metadata()): StatusObject {
  // grpc-js throws on half a surrogate pair.
  return { code, details: Buffer.from(message).toString(), metadata };
}

/** A status that says when to try again, or with no `retryAfterMs`, not to. */
export function refusalStatus(
  code: status,
  message: string,
  retryAfterMs: number | undefined,
  metadata?: Metadata,
): StatusObject {
  const refusal = plainStatus(code, message, metadata);
  const ms = Math.ceil(retryAfterMs ?? -1);
  refusal.metadata.set(PUSHBACK, String(ms));
  if (ms >= 0) refusal.metadata.set('grpc-status-details-bin', withRetryInfo(code, refusal.details, ms));
  return refusal;
}
