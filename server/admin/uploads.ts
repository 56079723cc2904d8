import { randomUUID } from 'node:crypto';
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { UploadTextRequest, UploadTextResponse } from '../../proto/gen/weir/v1/admin.js';
import type { Clock } from '../../runtime/clock.js';
import { MAX_FILE_BYTES } from '../config/parse.js';

const KEPT_MS = 60_000;
const MAX_UPLOADS = 4;

/** Files that are too long for one message. A node holds each for a short while, until a call uses it. */
export class Uploads {
  private readonly uploads = new Map<string, { readonly pieces: string[]; bytes: number }>();

  constructor(private readonly clock: Clock) {}

  add({ upload: given, text }: UploadTextRequest): UploadTextResponse {
    const id = given || this.begin();
    const upload = this.find(id);
    upload.pieces.push(text);
    upload.bytes += Buffer.byteLength(text);
    if (upload.bytes <= MAX_FILE_BYTES) return { upload: id };
    this.uploads.delete(id);
    throw invalid(`the file is larger than ${MAX_FILE_BYTES} bytes`);
  }

  /** The request, with what was uploaded for it before its own text. */
  join<Request extends UploadTextRequest>(request: Request): Request {
    if (!request.upload) return request;
    const { pieces } = this.find(request.upload);
    this.uploads.delete(request.upload);
    return { ...request, text: pieces.join('') + request.text };
  }

  private begin(): string {
    if (this.uploads.size >= MAX_UPLOADS)
      throw new WeirError('not-stored', 'too many uploads are under way; try again');
    const id = randomUUID();
    this.uploads.set(id, { pieces: [], bytes: 0 });
    this.clock.after(KEPT_MS, () => this.uploads.delete(id)).keepAlive(false);
    return id;
  }

  private find(id: string): { readonly pieces: string[]; bytes: number } {
    const upload = this.uploads.get(id);
    if (upload) return upload;
    throw invalid('this node has no such upload; send all of a file to one node, within a minute');
  }
}
