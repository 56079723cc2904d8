import { createHash } from 'node:crypto';
import { Command } from 'ioredis';
import { withSourceLines } from './script.js';
import { BATCH_SCRIPT } from './scripts.gen.js';

const bulk = (text: string): string => `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
const LINE_END: Buffer = Buffer.from('\r\n');
const BY_HASH: string = bulk('evalsha') + bulk(createHash('sha1').update(BATCH_SCRIPT).digest('hex'));
const BY_SOURCE: string = bulk('eval') + bulk(BATCH_SCRIPT);

/**
 * One run of the Lua script. ioredis would flatten, measure and copy each key on its own, which costs as much
 * as all else that a node does for a check.
 */
export class ScriptCall extends Command {
  declare promise: Promise<Buffer>;

  constructor(
    private readonly names: readonly string[],
    private readonly input: Buffer,
    private readonly withSource: boolean,
  ) {
    // The first key tells a cluster where to send it.
    super('evalsha', ['', '1', names[0]!]);
    this.promise = this.promise.catch((error: Error) => {
      error.message = withSourceLines(error.message);
      throw error;
    });
  }

  override toWritable(): Buffer {
    const { names, input } = this;
    let keys = '';
    for (const name of names) keys += `$${name.length}\r\n${name}\r\n`;
    if (Buffer.byteLength(keys) !== keys.length) keys = names.map(bulk).join('');
    const script = this.withSource ? BY_SOURCE : BY_HASH;
    const head = `*${names.length + 4}\r\n${script}${bulk(`${names.length}`)}${keys}$${input.length}\r\n`;
    return Buffer.concat([Buffer.from(head), input, LINE_END]);
  }
}
