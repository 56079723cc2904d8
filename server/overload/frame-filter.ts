import { constants } from 'node:http2';
import {
  Flag,
  FRAME_HEADER_BYTES,
  FrameType,
  frame,
  HeaderTable,
  headerBlock,
  MAX_PAYLOAD_BYTES,
  MAX_STREAM_ID,
  NO_HEADER_TABLE,
  PREFACE_BYTES,
} from './frames.js';

/** A late frame of a stream from before these is passed on, and Node ignores it as one of a closed stream. */
const MOST_RANGES = 1024;
const NOTHING = Buffer.alloc(0);

/** Decides on the calls of one connection. */
export interface CallLimit {
  /** Counts a new call. */
  admits(): boolean;
  /** Told of each call that was not admitted. One that could not be `dropped` goes on to Node. */
  exceeded(dropped: boolean): void;
}

/**
 * Takes the calls over a limit out of a caller's bytes, so that Node never makes streams of them, which is most of the
 * cost of refusing one. Each is reset with ENHANCE_YOUR_CALM, which gRPC reads as RESOURCE_EXHAUSTED.
 */
export class FrameFilter {
  private limit: CallLimit | undefined;
  private readonly table = new HeaderTable();
  private askedForNoTable = false;
  private settingsAcks = 0;
  /** The start of a frame whose end has not come. */
  private partial: Buffer = NOTHING;
  /** Bytes still to come that are passed on unread. */
  private unread: number = PREFACE_BYTES;
  private lastId = 0;
  /** The ids of dropped streams, in order. */
  private readonly dropped: { readonly first: number; last: number }[] = [];
  private replies: Buffer[] = [];
  private droppedBytes = 0;

  /** `send` writes whole frames to the caller. */
  constructor(private readonly send: (frames: Buffer) => void) {}

  /** Not before Node has sent its own settings, as it has once it has read a call. */
  setLimit(limit: CallLimit | undefined): void {
    this.limit = limit;
    if (limit === undefined || this.askedForNoTable) return;
    // Without a table, any call can be dropped. Only a connection that floods pays for that, with longer headers.
    this.askedForNoTable = true;
    this.send(NO_HEADER_TABLE);
  }

  /** Returns the bytes that Node should read. */
  read(chunk: Buffer): Buffer[] {
    const bytes = this.partial.length > 0 ? Buffer.concat([this.partial, chunk]) : chunk;
    const kept: Buffer[] = [];
    let from = 0;
    let at = this.unread;
    while (at + FRAME_HEADER_BYTES <= bytes.length) {
      const length = bytes.readUIntBE(at, 3);
      const end = at + FRAME_HEADER_BYTES + length;
      // A frame that is too long is not waited for. Node ends the connection.
      if (length <= MAX_PAYLOAD_BYTES) {
        if (end > bytes.length) break;
        if (this.drops(bytes, at, end)) {
          if (from < at) kept.push(bytes.subarray(from, at));
          from = end;
        }
      }
      at = end;
    }
    if (from < at) kept.push(bytes.subarray(from, at));
    this.unread = Math.max(0, at - bytes.length);
    this.partial = at < bytes.length ? bytes.subarray(at) : NOTHING;
    this.reply();
    return kept;
  }

  private drops(bytes: Buffer, at: number, end: number): boolean {
    const type = bytes[at + 3];
    const flags = bytes[at + 4]!;
    const id = bytes.readUInt32BE(at + 5) & MAX_STREAM_ID;
    const payloadAt = at + FRAME_HEADER_BYTES;
    if (type === FrameType.headers) return this.dropsHeaders(id, flags, bytes.subarray(payloadAt, end));
    // The first answers Node's settings. The second answers ours, which Node would take for an error.
    if (type === FrameType.settings)
      return (flags & Flag.ack) !== 0 && ++this.settingsAcks === 2 && this.askedForNoTable;
    if (type === FrameType.continuation || !this.wasDropped(id)) return false;
    if (type === FrameType.data) this.droppedBytes += end - payloadAt;
    return true;
  }

  private dropsHeaders(id: number, flags: number, payload: Buffer): boolean {
    const block = headerBlock(payload, flags);
    const previousId = this.lastId;
    this.lastId = Math.max(id, previousId);
    if (id > previousId && this.limit?.admits() === false) {
      const droppable = (flags & Flag.endHeaders) !== 0 && !this.table.changedBy(block);
      this.limit.exceeded(droppable);
      if (droppable) {
        this.refuse(id, previousId);
        return true;
      }
    }
    this.table.follow(block);
    return false;
  }

  private refuse(id: number, previousId: number): void {
    const newest = this.dropped.at(-1);
    if (newest?.last === previousId) newest.last = id;
    else if (this.dropped.push({ first: id, last: id }) > MOST_RANGES) this.dropped.shift();
    this.replies.push(frame(FrameType.reset, id, constants.NGHTTP2_ENHANCE_YOUR_CALM));
  }

  private wasDropped(id: number): boolean {
    for (let i = this.dropped.length - 1; i >= 0 && this.dropped[i]!.last >= id; i--) {
      if (this.dropped[i]!.first <= id) return true;
    }
    return false;
  }

  private reply(): void {
    // The caller has counted the dropped bodies against the connection's window.
    if (this.droppedBytes > 0) this.replies.push(frame(FrameType.windowUpdate, 0, this.droppedBytes));
    if (this.replies.length === 0) return;
    this.send(Buffer.concat(this.replies));
    this.replies = [];
    this.droppedBytes = 0;
  }
}
