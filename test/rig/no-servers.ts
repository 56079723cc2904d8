// Loaded before each file of `make test-unit`. It fails a test that listens on a port or starts a server.
import { ChildProcess } from 'node:child_process';
import { Server } from 'node:net';

/** A program that the tests use as a server, or Weir's own command for one. */
const SERVER = /(^|[\s/])(redis-server|etcd|nginx|caddy|traefik|haproxy|prometheus|chromium|serve)(\s|$)/;

function refuse(what: string): never {
  throw new Error(`a unit test must not ${what}; move it to test/integration`);
}

Server.prototype.listen = () => refuse('listen on a port');

// Every way to start a process in the background ends in this method.
const processes = ChildProcess.prototype as unknown as { spawn(options: { args: string[] }): unknown };
const { spawn } = processes;
processes.spawn = function (options) {
  const server = SERVER.exec(options.args.join(' '));
  return server ? refuse(`run "${server[2]}"`) : spawn.call(this, options);
};
