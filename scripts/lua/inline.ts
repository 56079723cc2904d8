// Joins Lua files into one script. In Redis's Lua, calls and the variables that functions share cost more than Weir's
// arithmetic, so three kinds of top-level local are written into each place that uses them:
// - a constant: an upper-case name with a literal value
// - a formula: a function with parameters whose body is one `return`. Its arguments must be variables.
// - a procedure: a function with no parameters. It may not `return`.
import luaparse, { type FunctionDeclaration, type Identifier, type Node, type ReturnStatement } from 'luaparse';

export interface LuaFile {
  readonly path: string;
  readonly text: string;
}

const rangeOf = (node: Node): [number, number] => (node as unknown as { range: [number, number] }).range;

/** In the order of the source. The name in `a.name` or `{ name = 1 }` is no variable, and is left out. */
function childrenOf(node: Node): Node[] {
  if (node.type === 'MemberExpression') return [node.base];
  if (node.type === 'TableKeyString') return [node.value];
  const children: Node[] = Object.values(node).flat();
  return children.filter((child) => child?.type !== undefined).sort((a, b) => rangeOf(a)[0] - rangeOf(b)[0]);
}

function descendantsOf(node: Node): Node[] {
  return childrenOf(node).flatMap((child) => [child, ...descendantsOf(child)]);
}

function declaredBy(node: Node): Identifier[] {
  if (node.type === 'LocalStatement' || node.type === 'ForGenericStatement') return node.variables;
  if (node.type === 'ForNumericStatement') return [node.variable];
  return node.type === 'FunctionDeclaration' && node.isLocal ? [node.identifier as Identifier] : [];
}

class Inliner {
  private source: string;
  /** For each line of `source`, its file and its line there. */
  private readonly origins: string[];
  private readonly statements: Node[];
  private readonly constants = new Map<string, string>();
  private readonly functions = new Map<string, FunctionDeclaration>();

  constructor(files: readonly LuaFile[]) {
    this.source = files.map(({ text }) => `${text}\n`).join('');
    this.origins = files.flatMap(({ path, text }) => text.split('\n').map((_, i) => `${path}:${i + 1}`));
    try {
      const chunk = luaparse.parse(this.source, { ranges: true, scope: true, luaVersion: '5.1' });
      this.statements = chunk.body;
      for (const comment of (chunk.comments ?? []) as unknown as Node[]) this.blank(comment);
    } catch (error) {
      const { line, message } = error as Error & { line: number };
      throw new Error(`${this.origins[line - 1] ?? this.origins.at(-1)}: ${message.replace(/^\[.*?\] /, '')}`);
    }
  }

  script(): string {
    this.check();
    const kept = this.statements.filter((statement) => !this.collect(statement));
    const lines = this.block(kept).split('\n');
    return `${lines.filter((line) => !/^\s*(--|$)/.test(line)).join('\n')}\n`;
  }

  private originAt(offset: number): string {
    return this.origins[this.source.slice(0, offset).split('\n').length - 1]!;
  }

  private refuse(node: Node, why: string): never {
    throw new Error(`${this.originAt(rangeOf(node)[0])}: ${why}`);
  }

  private blank(node: Node): void {
    const [from, to] = rangeOf(node);
    const { source } = this;
    this.source = source.slice(0, from) + source.slice(from, to).replace(/./g, ' ') + source.slice(to);
  }

  /** Code can be moved only if a top-level name means the same thing everywhere. */
  private check(): void {
    const locals = this.statements.filter(({ type }) => !type.startsWith('For'));
    const topLevel = new Map(locals.flatMap(declaredBy).map((id) => [id.name, id]));
    for (const node of this.statements.flatMap((statement) => [statement, ...descendantsOf(statement)])) {
      const parameters = node.type === 'FunctionDeclaration' ? (node.parameters as Identifier[]) : [];
      for (const id of [...declaredBy(node), ...parameters]) {
        if ((topLevel.get(id.name) ?? id) !== id) this.refuse(id, `${id.name} is also a top-level name`);
      }
      if (node.type === 'Identifier' && topLevel.has(node.name) && !(node as { isLocal?: boolean }).isLocal) {
        this.refuse(node, `${node.name} is used before it is declared`);
      }
      if (node.type === 'StringLiteral' && node.raw.includes('\n')) this.refuse(node, 'a string may not span lines');
    }
  }

  /** Notes a statement that declares something to inline, and says whether it does. */
  private collect(node: Node): boolean {
    if (node.type === 'LocalStatement' && node.variables.length === 1) {
      const [{ name }, value] = [node.variables[0]!, node.init[0]];
      if (!/^[A-Z][A-Z_\d]*$/.test(name)) return false;
      if (value?.type !== 'NumericLiteral' && value?.type !== 'StringLiteral') return false;
      this.constants.set(name, value.raw);
      return true;
    }
    if (node.type !== 'FunctionDeclaration' || !node.isLocal) return false;
    if (node.parameters.length === 0) {
      const exit = descendantsOf(node).find(({ type }) => type === 'ReturnStatement');
      if (exit) this.refuse(exit, 'a function with no parameters is inlined, so it may not return');
    } else if (node.body[0]?.type !== 'ReturnStatement' || node.body[0].arguments.length !== 1) {
      return false;
    }
    this.functions.set((node.identifier as Identifier).name, node);
    return true;
  }

  private block(statements: readonly Node[]): string {
    return statements.map((each) => `${this.write(each, new Map())} -- ${this.originAt(rangeOf(each)[1])}\n`).join('');
  }

  /** A stretch of the source, with its origin at the end of each line. */
  private copy(from: number, to: number): string {
    return this.source.slice(from, to).replace(/ *\n/g, (_, offset) => ` -- ${this.originAt(from + offset)}\n`);
  }

  /** `renamed` gives the variable that stands for each parameter, inside a formula. */
  private write(node: Node, renamed: ReadonlyMap<string, string>): string {
    if (node.type === 'Identifier') {
      if (this.functions.has(node.name)) this.refuse(node, `${node.name} is inlined, so it can only be called`);
      return renamed.get(node.name) ?? this.constants.get(node.name) ?? node.name;
    }
    const call = node.type === 'CallStatement' ? node.expression : node;
    const callee =
      call.type === 'CallExpression' && call.base.type === 'Identifier' && this.functions.get(call.base.name);
    if (callee) {
      const isProcedure = callee.parameters.length === 0;
      if (isProcedure !== (node.type === 'CallStatement')) {
        this.refuse(node, isProcedure ? 'this function has no value' : 'the value of this function is not used');
      }
      if (
        call.arguments.length !== callee.parameters.length ||
        call.arguments.some(({ type }) => type !== 'Identifier')
      ) {
        this.refuse(node, 'this function is inlined, so it needs one variable for each parameter');
      }
      if (isProcedure) return `do -- ${this.originAt(rangeOf(node)[0])}\n${this.block(callee.body)}end`;
      const names = new Map(
        callee.parameters.map((id, i) => [(id as Identifier).name, this.write(call.arguments[i]!, renamed)]),
      );
      return `(${this.write((callee.body[0] as ReturnStatement).arguments[0]!, names)})`;
    }
    let [at, end] = rangeOf(node);
    let text = '';
    for (const child of childrenOf(node)) {
      text += this.copy(at, rangeOf(child)[0]) + this.write(child, renamed);
      at = rangeOf(child)[1];
    }
    return text + this.copy(at, end);
  }
}

/** Each line of the result ends with a comment that names its file and line. Code that cannot be inlined is an error. */
export function inline(files: readonly LuaFile[]): string {
  const script = new Inliner(files).script();
  // Catches the rest, such as an assignment to a constant.
  luaparse.parse(script, { luaVersion: '5.1' });
  return script;
}
