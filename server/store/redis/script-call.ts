import { createHash } from 'node:crypto';
import { Command } from 'ioredis';
import { withSourceLines } from './script.js';
import { BATCH_SCRIPT } from './scripts.gen.js';

const HASH: string = createHash('sha1').update(BATCH_SCRIPT).digest('hex');

/** One run of the batch script: by its hash, or `withSource` if Redis does not have it yet. */
export class ScriptCall extends Command {
  declare promise: Promise<Buffer>;

  constructor(keys: readonly string[], input: Buffer, withSource: boolean) {
    super(withSource ? 'eval' : 'evalsha', [withSource ? BATCH_SCRIPT : HASH, keys.length, ...keys, input]);
    this.promise = this.promise.catch((error: Error) => {
      error.message = withSourceLines(error.message);
      throw error;
    });
  }
}
