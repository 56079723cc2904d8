import type { Subject } from '../../core/policies/match.js';
import { type Path, readPath } from '../../core/policies/path.js';
import type { GateRequest } from './types.js';

/** One request as the policies see it. Its path is read once, and only if one of them asks. */
export class RequestView implements Subject {
  private read: Path | undefined = undefined;

  constructor(readonly request: GateRequest) {}

  get method(): string {
    return this.request.method.toUpperCase();
  }

  get path(): Path {
    this.read ??= readPath(this.request.path);
    return this.read;
  }

  get grpc(): boolean {
    return this.request.grpc === true;
  }

  header(name: string): string | undefined {
    const value = this.request.header(name);
    if (typeof value === 'string') return value;
    return Array.isArray(value) && value.length > 0 ? value.join(', ') : undefined;
  }
}
