// The little that Weir reads and writes of HTTP/2 (RFC 9113) and of its header compression, HPACK (RFC 7541).
export const FrameType = {
  data: 0,
  headers: 1,
  reset: 3,
  settings: 4,
  goaway: 7,
  windowUpdate: 8,
  continuation: 9,
} as const;
export const Flag = { ack: 1, endHeaders: 4, padded: 8, priority: 32 } as const;
export const PREFACE_BYTES = 24;
export const FRAME_HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 16_384;
export const MAX_STREAM_ID = 0x7fff_ffff;

/** A frame with no flags, whose payload is 32-bit `words`. */
export function frame(type: number, id: number, ...words: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(FRAME_HEADER_BYTES + 4 * words.length);
  bytes.writeUInt32BE(((4 * words.length) << 8) | type);
  bytes[4] = 0;
  bytes.writeUInt32BE(id, 5);
  for (let i = 0; i < words.length; i++) bytes.writeUInt32BE(words[i]!, FRAME_HEADER_BYTES + 4 * i);
  return bytes;
}

/** Sets SETTINGS_HEADER_TABLE_SIZE to 0. */
export const NO_HEADER_TABLE: Buffer = Buffer.from('000006' + '04' + '00' + '00000000' + '0001' + '00000000', 'hex');

/** The compressed fields in the payload of a HEADERS frame. */
export function headerBlock(payload: Buffer, flags: number): Buffer {
  const padded = (flags & Flag.padded) !== 0;
  const end = payload.length - (padded ? (payload[0] ?? 0) : 0);
  return payload.subarray(Number(padded) + (flags & Flag.priority ? 5 : 0), Math.max(0, end));
}

const isSizeUpdate = (byte: number): boolean => (byte & 0xe0) === 0x20;

/**
 * Follows a caller's HPACK table. Each end keeps a copy, which a header block may change. The copies would differ if
 * such a block were dropped, and later calls would be read with the wrong headers.
 */
export class HeaderTable {
  /** Its size is 0, so nothing can be added. */
  private disabled = false;

  /** Call with the start of each block that is passed on. Only there can the size change. */
  follow(block: Buffer): void {
    if (block.length < 2) this.disabled = false;
    else if (isSizeUpdate(block[0]!)) this.disabled = block[0] === 0x20 && !isSizeUpdate(block[1]!);
  }

  /** False only if the whole `block` is sure to leave the table as it is. */
  changedBy(block: Buffer): boolean {
    if (this.disabled) return isSizeUpdate(block[0] ?? 0);
    let at = 0;
    const integer = (mask: number): number => {
      let value = block[at++]! & mask;
      for (let more = value === mask, scale = 1; more; scale *= 128) {
        value += (block[at]! & 0x7f) * scale;
        more = block[at++]! >= 0x80;
      }
      return value;
    };
    const skipString = (): void => {
      const length = integer(0x7f);
      at += length;
    };
    while (at < block.length) {
      if (block[at]! >= 0x80) {
        // A field from the table.
        integer(0x7f);
      } else if (block[at]! < 0x20) {
        // A field that is not added. Its name follows, unless that is in the table.
        if (integer(0x0f) === 0) skipString();
        skipString();
      } else {
        return true;
      }
    }
    return at !== block.length;
  }
}
