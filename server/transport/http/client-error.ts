import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';

/** The longest time that the rest of a refused request is read. */
const LINGER_MS = 2000;
const STATUS: Record<string, number> = {
  HPE_HEADER_OVERFLOW: 431,
  HPE_CHUNK_EXTENSIONS_OVERFLOW: 413,
  ERR_HTTP_REQUEST_TIMEOUT: 408,
};

/**
 * Answers a request that cannot be parsed, and reads the rest of it. Node would close at once, which resets a sender
 * that is still writing. A proxy takes that for an outage, and lets the request pass.
 */
export function answerClientError({ code = '' }: NodeJS.ErrnoException, socket: Duplex): void {
  // The parser fails again on each further chunk.
  if (socket.writableEnded && code.startsWith('HPE_')) return;
  const status = STATUS[code] ?? (code.startsWith('HPE_') ? 400 : undefined);
  const answering = (socket as { _httpMessage?: ServerResponse })._httpMessage?.headersSent;
  if (status === undefined || answering || !socket.writable) {
    socket.destroy();
    return;
  }
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`);
  const timer = setTimeout(() => socket.destroy(), status === 408 ? 0 : LINGER_MS).unref();
  socket.once('close', () => clearTimeout(timer));
}
