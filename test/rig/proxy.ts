import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from './processes.js';

/** A TCP proxy on loopback. With several ports it is a load balancer, which takes them in turn. */
export class TcpProxy {
  address = '';
  /** Added to each direction. */
  delayMs = 0;
  connections = 0;
  private silent = false;
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer({ noDelay: true }, (near) => {
    const far = connect({
      port: this.ports[this.connections++ % this.ports.length]!,
      host: '127.0.0.1',
      noDelay: true,
    });
    this.join(near, far);
    this.join(far, near);
  }).unref();

  private constructor(readonly ports: number[]) {}

  static async open(...ports: number[]): Promise<TcpProxy> {
    const proxy = new TcpProxy(ports);
    const port = await freePort();
    await once(proxy.server.listen(port, '127.0.0.1'), 'listening');
    proxy.address = `127.0.0.1:${port}`;
    return proxy;
  }

  /** Drops all bytes and tells neither side, as a broken network does. */
  cut(): void {
    this.silent = true;
  }

  mend(): void {
    this.silent = false;
    for (const socket of this.sockets) socket.destroy();
  }

  close(): void {
    this.server.close();
    this.mend();
  }

  private join(from: Socket, to: Socket): void {
    this.sockets.add(from.unref());
    let passed: Promise<unknown> = Promise.resolve();
    const pass = (act: () => unknown): void => {
      const due = this.delayMs > 0 && new Promise((resolve) => setTimeout(resolve, this.delayMs));
      if (!this.silent) passed = Promise.all([passed, due]).then(act);
    };
    from.on('data', (chunk) => pass(() => to.write(chunk)));
    from.on('error', () => {});
    from.on('close', () => {
      this.sockets.delete(from);
      pass(() => to.end());
    });
  }
}
