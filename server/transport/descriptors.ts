// The descriptors that buf built, and protobuf's JSON form by them. The generated readers of JSON will not do:
// they pass over a misspelt field, and take "false" for true.
import {
  createFileRegistry,
  type DescMessage,
  type FileRegistry,
  fromBinary,
  fromJsonString,
  type JsonWriteOptions,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { invalid } from '../../core/input.js';
import { readAsset } from '../support/assets.js';

const MAX_CAUSE_LENGTH = 300;

let registry: FileRegistry | undefined;

export function readDescriptorSet(): Buffer {
  return readAsset('dist/proto/descriptors.binpb');
}

export function descriptors(): FileRegistry {
  registry ??= createFileRegistry(fromBinary(FileDescriptorSetSchema, readDescriptorSet()));
  return registry;
}

export function readJson<Message>(schema: DescMessage, text: string, decode: (bytes: Buffer) => Message): Message {
  try {
    return decode(Buffer.from(toBinary(schema, fromJsonString(schema, text))));
  } catch (error) {
    throw invalid((error as Error).message.slice(0, MAX_CAUSE_LENGTH));
  }
}

export function writeJson(schema: DescMessage, bytes: Uint8Array, options?: Partial<JsonWriteOptions>): string {
  return toJsonString(schema, fromBinary(schema, bytes), options);
}
