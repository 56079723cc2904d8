// Servers disagree on what an odd path means, and a policy does not know which one stands behind it.
// So a path has several readings, and a route matches if it matches any.

import { literal } from '../text/pattern.js';

export type Segments = readonly string[];

export interface Path {
  /** The first is the most reduced. */
  readonly readings: readonly Segments[];
  /** Too long and odd to read in every way, so it matches every route. */
  readonly obscure: boolean;
}

/** Characters in all the readings of one path. */
const MAX_WORK = 65_536;
const PLAIN = /^(?:\/[a-z0-9_~-][a-z0-9_.~-]*)+$/;
const ORIGIN = /^[a-z][a-z0-9+.-]*:[/\\]{2}[^/\\]*/i;
/** A path that may have a reading other than its plain one. Of escapes, only those of printable ASCII can change a reading. */
const ODD = String.raw`^[^/]|^[^?#]*(?:[;\\]|//|/\.|%(?:2[1-9a-f]|[3-7]))`;
const utf8 = new TextDecoder();

function decode(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (run) =>
    utf8.decode(Uint8Array.from(run.slice(1).split('%'), (hex) => Number.parseInt(hex, 16))),
  );
}

/** Decoded and in lower case. The slash and the percent sign stay encoded, so that nothing is decoded twice. */
function fold(text: string): string {
  return decode(text.replace(/%(25|2f)/gi, '%25$1')).toLowerCase();
}

function resolveDots(path: string): string {
  const kept: string[] = [];
  for (const segment of path.split('/').slice(1)) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  return `/${kept.join('/')}`;
}

/** What a server may or may not do to a path, in order. The first way of each is the usual one. */
const REWRITES: readonly (readonly ((path: string) => string)[])[] = [
  [(path) => path.replaceAll('%2f', '/')],
  [(path) => path.replaceAll('\\', '/')],
  [(path) => path.replace(/;[^/]*/g, ''), (path) => path.split(';', 1)[0]!],
  // `new URL(path, base)` takes what follows two slashes for a host.
  [(path) => path.replace(/\/{2,}/g, '/'), (path) => path.replace(/^\/{2,}[^/]*\/?/, '/')],
  [resolveDots],
];

function segmentsOf(path: string): Segments {
  const segments = path.split('/').slice(1);
  while (segments.at(-1) === '') segments.pop();
  return segments;
}

/** `target` is the request's target as it was sent. */
export function readPath(target: string): Path {
  const end = target.search(/[?#]/);
  const raw = end < 0 ? target : target.slice(0, end);
  if (PLAIN.test(raw)) return { readings: [raw.slice(1).split('/')], obscure: false };
  const folded = fold(raw.replace(ORIGIN, ''));
  let paths = [folded.startsWith('/') ? folded : `/${folded}`];
  let obscure = false;
  for (const ways of REWRITES) {
    paths = [...new Set([...ways.flatMap((rewrite) => paths.map(rewrite)), ...paths])];
    obscure ||= paths.length > 1 && paths.length * folded.length > MAX_WORK;
    if (obscure) paths.length = 1;
  }
  return { readings: paths.map(segmentsOf), obscure };
}

/** A pattern such as `/search`, `/users/:id` or `/files/*`. */
export class Route {
  /** Undefined stands for any one segment. */
  private readonly segments: readonly (string | undefined)[];
  /** It ends in `*`. */
  readonly open: boolean;
  readonly name: string;

  constructor(pattern: string) {
    const parts = fold(pattern).split('/').filter(Boolean);
    this.name = `/${parts.join('/')}`;
    this.open = parts.at(-1) === '*';
    if (this.open) parts.pop();
    this.segments = parts.map((part) => (/^(:.+|\{.+\}|\*)$/.test(part) ? undefined : part));
  }

  matches({ readings, obscure }: Path): boolean {
    return obscure || readings.some((reading) => this.fits(reading));
  }

  /** As a regular expression that is found in every path that matches, and in some odd ones that do not. */
  get pattern(): string {
    const segments = this.segments.map((segment) => `/${segment === undefined ? '[^/?#]+' : literal(segment)}`);
    const plain = `^${segments.join('')}${this.open ? '(?:[/?#]|$)' : '/?(?:[?#]|$)'}`;
    return `${plain}|${ODD}${/[^!-~]/.test(this.name) ? '|^[^?#]*%' : ''}`;
  }

  fits(reading: Segments): boolean {
    const { segments, open } = this;
    if (open ? reading.length < segments.length : reading.length !== segments.length) return false;
    return segments.every((segment, i) => segment === undefined || segment === reading[i]);
  }
}
