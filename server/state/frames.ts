// A counters file is a header and then frames. A frame is its length, a checksum and whole records. All is little-endian.
import { createHash } from 'node:crypto';
import type { FileHandle } from 'node:fs/promises';

const MAGIC = 'WEIRCNT\n';
const FORMAT = 1;
export const HEADER: Buffer = Buffer.from([...Buffer.from(MAGIC), FORMAT, 0, 0, 0]);
const FRAME_HEAD = 8;
/** Decisions wait while a frame is made. */
const FRAME_BYTES = 128 * 1024;

const checksum = (payload: Buffer): number => createHash('sha256').update(payload).digest().readUInt32LE(0);
const viewOf = (buffer: Buffer): DataView => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);

export class FrameWriter {
  private buffer = Buffer.allocUnsafe(2 * FRAME_BYTES);
  private view = viewOf(this.buffer);
  private end = FRAME_HEAD;

  get empty(): boolean {
    return this.end === FRAME_HEAD;
  }

  get full(): boolean {
    return this.end >= FRAME_BYTES;
  }

  byte(value: number): void {
    this.buffer[this.end++] = value;
  }

  count(value: number): void {
    this.view.setUint32(this.end, value, true);
    this.end += 4;
  }

  number(value: number): void {
    this.view.setFloat64(this.end, value, true);
    this.end += 8;
  }

  text(value: string): void {
    const needed = this.end + 3 * value.length + 1024;
    if (needed > this.buffer.length) {
      this.buffer = Buffer.concat([this.buffer], 2 * needed);
      this.view = viewOf(this.buffer);
    }
    const length = this.buffer.write(value, this.end + 4);
    this.count(length);
    this.end += length;
  }

  /** The frame is valid until the next record is written. */
  take(): Buffer {
    const frame = this.buffer.subarray(0, this.end);
    frame.writeUInt32LE(this.end - FRAME_HEAD, 0);
    frame.writeUInt32LE(checksum(frame.subarray(FRAME_HEAD)), 4);
    this.end = FRAME_HEAD;
    return frame;
  }
}

export class FrameReader {
  private at = 0;
  private readonly view: DataView;

  constructor(private readonly buffer: Buffer) {
    this.view = viewOf(buffer);
  }

  get done(): boolean {
    return this.at >= this.buffer.length;
  }

  byte(): number {
    return this.view.getUint8(this.at++);
  }

  count(): number {
    this.at += 4;
    return this.view.getUint32(this.at - 4, true);
  }

  number(): number {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  text(): string {
    const length = this.count();
    this.at += length;
    return this.buffer.toString('utf8', this.at - length, this.at);
  }
}

/** Reads up to the first frame that is torn or damaged. Resolves to where that begins, and to the file's size. */
export async function readFrames(
  file: FileHandle,
  each: (frame: FrameReader) => void,
): Promise<{ end: number; size: number }> {
  const { size } = await file.stat();
  const read = async (position: number, length: number): Promise<Buffer> => {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  };
  const header = await read(0, HEADER.length);
  // A power cut can leave a new file short, or filled with zeros.
  if (header.length < HEADER.length || header.every((byte) => byte === 0)) return { end: 0, size };
  if (header.toString('latin1', 0, MAGIC.length) !== MAGIC) throw new Error('it is not a file of counters');
  const format = header.readUInt32LE(MAGIC.length);
  if (format !== FORMAT) throw new Error(`it is stored in format ${format}; this node reads format ${FORMAT}`);
  let end = HEADER.length;
  // Frames are often small, so many are read at once.
  let chunk: Buffer = Buffer.alloc(0);
  const has = async (length: number): Promise<boolean> => {
    if (chunk.length < length && end + length <= size) chunk = await read(end, Math.max(length, 2 * FRAME_BYTES));
    return chunk.length >= length;
  };
  while (await has(FRAME_HEAD)) {
    const length = FRAME_HEAD + chunk.readUInt32LE(0);
    if (!(await has(length))) break;
    const payload = chunk.subarray(FRAME_HEAD, length);
    if (checksum(payload) !== chunk.readUInt32LE(4)) break;
    each(new FrameReader(payload));
    chunk = chunk.subarray(length);
    end += length;
  }
  return { end, size };
}
