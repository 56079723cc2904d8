import type { Http2Session } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { TLSSocket, Server as TlsServer } from 'node:tls';
import { FrameFilter } from './frame-filter.js';

/** Past this many bytes that Node has not read, the caller waits. */
const MOST_HELD_BYTES = 256 * 1024;
/** How long Node has to read the last bytes of a connection that has closed. */
const LAST_READ_MS = 1000;

const sockets = new WeakMap<Http2Session, FilteredSocket>();

const joined = (pieces: Buffer[]): Buffer => (pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces));

/** Stands between a connection, after any TLS, and node:http2, which so reads only what the filter lets through. */
class FilteredSocket extends Duplex {
  readonly frames: FrameFilter = new FrameFilter((bytes) => this.send(bytes));
  /** Called once Node has written its settings, which must be the first frame that the caller gets. */
  onSettings: (() => void) | undefined;
  /** Node pauses during each of its writes. What comes meanwhile is given to it in one piece, as a socket would. */
  private held: Buffer[] = [];
  private heldBytes = 0;

  constructor(private readonly socket: Socket) {
    super();
    // Node does both to a socket that it reads itself.
    socket.setNoDelay();
    if (socket instanceof TLSSocket) socket.disableRenegotiation();
    socket
      .on('data', (chunk: Buffer) => this.receive(chunk))
      .on('drain', () => this.deliver())
      .on('error', () => socket.destroy())
      .on('end', () => this.endInput())
      .on('close', () => this.endInput());
    this.on('resume', () => this.deliver()).on('end', () => this.destroy());
  }

  /** Writes whole frames to the caller. Node too writes only whole frames, so these fall between two of its own. */
  send(frames: Buffer): void {
    if (this.socket.writable) this.socket.write(frames);
  }

  private receive(chunk: Buffer): void {
    for (const piece of this.frames.read(chunk)) this.held.push(piece);
    // A piece keeps its whole chunk in memory.
    if (this.held.length > 0) this.heldBytes += chunk.length;
    this.deliver();
  }

  private deliver(): void {
    if (!this.isPaused()) this.flush();
    // Refusals must not pile up for a caller that does not read them.
    if (this.heldBytes > MOST_HELD_BYTES || this.socket.writableNeedDrain) this.socket.pause();
    else this.socket.resume();
  }

  private flush(): void {
    const { held } = this;
    if (held.length === 0) return;
    this.held = [];
    this.heldBytes = 0;
    this.push(joined(held));
  }

  private endInput(): void {
    if (this.destroyed) return;
    this.socket.removeAllListeners('data');
    this.flush();
    this.push(null);
    setTimeout(() => this.destroy(), LAST_READ_MS).unref();
  }

  override _read(): void {}

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    // A failed write closes the socket, and Node learns of that after the bytes that it has yet to read.
    const { socket, onSettings } = this;
    this.onSettings = undefined;
    socket.cork();
    if (socket.writable) socket.write(joined(writes.map(({ chunk }) => chunk)), () => done());
    else done();
    onSettings?.();
    socket.uncork();
  }

  override _final(done: () => void): void {
    // Node may have stopped reading, and would then never see the caller close its side.
    this.resume();
    if (this.socket.writable) this.socket.end(() => done());
    else done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.socket.destroy();
    done(error);
  }
}

/** Has an HTTP/2 server read the connections that `filters` picks through a `FilteredSocket`, which slows them by 5 to 10%. */
export function filterConnections(server: Server, filters: (socket: Socket) => boolean): void {
  const event = server instanceof TlsServer ? 'secureConnection' : 'connection';
  const listeners = server.listeners(event);
  const accept = (socket: Duplex): void => {
    for (const listener of listeners) listener.call(server, socket);
  };
  server.removeAllListeners(event).on(event, (socket: Socket) => {
    // Node turns away a caller that has not agreed on HTTP/2.
    if ((socket instanceof TLSSocket && socket.alpnProtocol !== 'h2') || !filters(socket)) return accept(socket);
    const filtered = new FilteredSocket(socket);
    server.prependOnceListener('session', (session: Http2Session) => {
      sockets.set(session, filtered);
      // The caller's address and certificate are read from here.
      Object.defineProperty(session, 'socket', { value: socket });
    });
    accept(filtered);
  });
}

export function filteredSocketOf(session: Http2Session): FilteredSocket | undefined {
  return sockets.get(session);
}
