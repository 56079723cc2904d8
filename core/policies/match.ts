import { literal } from '../text/pattern.js';
import { type Path, Route } from './path.js';
import { listOf, type MatchSpec } from './spec.js';

/** What a match may ask of a request. */
export interface Subject {
  /** In upper case. */
  readonly method: string;
  readonly path: Path;
  readonly grpc: boolean;
  header(name: string): string | undefined;
}

/** A header that was sent twice arrives as one list. */
function holds(value: string | undefined, wanted: ReadonlySet<string>): boolean {
  if (value === undefined) return false;
  const text = value.toLowerCase();
  return wanted.has('*') || wanted.has(text) || text.split(',').some((part) => wanted.has(part.trim()));
}

export class Match {
  private readonly methods: string[];
  private readonly routes: Route[];
  private readonly calls: Route[];
  private readonly headers: [name: string, values: Set<string>][];

  constructor({ method, route, grpc, header = {} }: MatchSpec) {
    // Frameworks answer HEAD by running the GET handler.
    this.methods = listOf(method).flatMap((name) => (name === 'GET' ? [name, 'HEAD'] : name));
    this.routes = listOf(route).map((pattern) => new Route(pattern));
    this.calls = listOf(grpc).map((pattern) => new Route(pattern));
    this.headers = Object.entries(header).map(([name, values]) => [
      name.toLowerCase(),
      new Set(listOf(values).map((value) => value.toLowerCase())),
    ]);
  }

  holds(request: Subject): boolean {
    const { methods, routes, calls, headers } = this;
    return (
      (methods.length === 0 || methods.includes(request.method)) &&
      (routes.length === 0 || routes.some((route) => route.matches(request.path))) &&
      (calls.length === 0 || (request.grpc && calls.some((call) => call.matches(request.path)))) &&
      headers.every(([name, values]) => holds(request.header(name), values))
    );
  }

  /** The same as regular expressions, each for one input of a `GateRequest`. They err towards a match. */
  patterns(): [input: string, pattern: string][] {
    const { methods, routes, calls, headers } = this;
    const anyOf = (values: Iterable<string>): string => `(?:${[...values].map(literal).join('|')})`;
    const paths = [routes, calls].filter((list) => list.length > 0);
    const patterns = paths.map((list): [string, string] => [':path', list.map(({ pattern }) => pattern).join('|')]);
    if (methods.length > 0) patterns.push([':method', `^${anyOf(methods)}$`]);
    if (calls.length > 0) patterns.push([':grpc', '']);
    for (const [name, values] of headers)
      patterns.push([name, values.has('*') ? '' : String.raw`(?:^|,)\s*${anyOf(values)}\s*(?:,|$)`]);
    return patterns;
  }

  /** For a request that it holds for: whether a server might read the path as another route's. */
  inDoubt(request: Subject): boolean {
    const routes = this.calls.length > 0 ? this.calls : this.routes;
    if (routes.length === 0) return false;
    const { readings, obscure } = request.path;
    return obscure || !readings.every((reading) => routes.some((route) => route.fits(reading)));
  }

  /** The route that names the request's endpoint. One that ends in `*` covers many. */
  endpointOf(request: Subject): string | undefined {
    return this.routes.find((route) => !route.open && route.matches(request.path))?.name;
  }
}
