// Runs every fenced block of README.md and docs/*.md. A page runs from top to bottom in a folder of its own, where
// `weir` and this project's other packages are installed.
//
//   yaml     Rules. Each block must pass the checker. Together they are the page's weir.yaml, and a node serves them
//            on 127.0.0.1:50051, with HTTP on 127.0.0.1:8080.
//   js       An ES module, in a process of its own. `weir` is a connected client, unless the block declares it. A
//            comment `// prints: TEXT` must match a line of its output. A server stays up for the blocks below, until
//            another block listens on its port.
//   sh       Run by `bash -e -o pipefail`; variables that it exports last for the page. A block with `weir serve`
//            takes the place of the page's node, and must end with those commands, or an export after them.
//            A program started as `PORT=3000 COMMAND &` stays up, as a server in a js block does.
//   console  As sh, with `$ ` before each command. The other lines must be in its output, in order; `...` stands
//            for anything. Prefer this for curl, which succeeds whatever the answer.
//   python   Run by sdk/python/tests/test_docs.py, since this suite needs no Python.
//   go       Run by sdk/go/install_test.go, as the body of one program.
//   text     Not run: diagrams and plain output.
//
// Any other kind fails, unless one of these comments is the last line before the block:
//
//   <!-- file: PATH -->    It equals this file of the repository, which a test of its own runs. A weir.yaml
//                          also counts as the page's rules.
//   <!-- save: PATH -->    It is saved in the page's folder. A later block must name the file or its folder.
//   <!-- run by: PATH -->  It cannot run here. This test, or .ci/run, runs it, and so must have each of its words but
//                          those with /path/to.
//
// `<!-- rules: PAGE -->`, anywhere, adds the rules of a page in the same folder.
//
// Write each address as 127.0.0.1:PORT, or in code as `listen(PORT, ...)` or `port: PORT`: the ports are swapped for
// free ones. Redis is on 6379 and etcd on 2379. node.pem, node.key and ca.pem are good for 127.0.0.1 and localhost.
// Nodes, and clients that are given no options, get long timeouts.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseRules } from '../../server/config/parse.js';
import { blocksOf, codeWordsOf, rulesOf } from '../rig/markdown.js';
import { cleanUp } from '../rig/processes.js';
import { Reader } from '../rig/reader.js';

const PAGES = ['README.md', ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))];
const FILES = execFileSync('git', ['ls-files'], { encoding: 'utf8' }).split('\n').filter(existsSync);

test('no command fetches the unrelated package that has our name on the registry', () => {
  const fetching = /\b(npx|npm (exec|i|install|add))( -\S+)* weir(\s|$)/m;
  expect(FILES.filter((file) => fetching.test(readFileSync(file, 'utf8')))).toEqual([]);
});

function linesInOrder(lines) {
  const escaped = lines.map((line) => line.trim().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return new RegExp(escaped.map((line) => `^\\s*${line.replaceAll('\\.\\.\\.', '.*')}\\s*$`).join('[^]*?'), 'm');
}

const KINDS = {
  text() {},
  python: (_reader, { place }) => expect(place).toContain('docs/python.md'),
  go: (_reader, { place }) => expect(place).toContain('docs/go.md'),
  yaml: (_reader, { text, place }) => parseRules(text, place),
  async js(reader, { text }) {
    const printed = [...text.matchAll(/\/\/ prints: (.*)/g)].map((match) => match[1]);
    expect(await reader.script(text)).toMatch(linesInOrder(printed));
  },
  sh: (reader, { text }) => reader.shell(text),
  async console(reader, { text }) {
    const command = /^\$ ((?:.*\\\n)*.*)\n/gm;
    const commands = [...text.matchAll(command)].map((match) => match[1]);
    expect(commands, 'lines that start with "$ "').not.toEqual([]);
    const shown = reader.localize(text.replace(command, '')).split('\n');
    const output = await reader.shell(commands.join('\necho\n'));
    expect(output).toMatch(linesInOrder(shown.filter((line) => !/^\s*(\.\.\.)?$/.test(line))));
  },
};

function holds(file, command) {
  const source = readFileSync(file, 'utf8');
  const words = new Set([...source.match(/[\w./-]+/g), ...source.match(/\w+/g)]);
  return command.split(/\s+/).every((word) => words.has(word) || word.includes('/path/to'));
}

test('a mark is not believed of a file that lacks the command', () => {
  expect(holds('.ci/run', 'make test')).toBe(true);
  expect(holds('.ci/run', 'make chart')).toBe(false);
});

const MARKS = {
  file: (_reader, { text, path }) => expect(text).toBe(readFileSync(path, 'utf8')),
  save(reader, { text, path }, later) {
    expect(later.map((block) => block.text).join(), 'a later block uses it').toContain(path.split('/')[0]);
    reader.save(path, text);
  },
  'run by'(_reader, { text, path }) {
    expect(path).toMatch(/^(test\/.+|\.ci\/run)$/);
    const commands = text
      .replace(/ +#.*/g, '')
      .trim()
      .split(/\n| && /);
    const missing = commands.filter((command) => !holds(path, command));
    expect(missing, `commands that are not in ${path}`).toEqual([]);
  },
};

afterAll(cleanUp);

describe.concurrent('every block runs', () => {
  test.each(PAGES.filter((page) => blocksOf(page).length > 0))('%s', { timeout: 180_000 }, async (page) => {
    const blocks = blocksOf(page);
    const reader = await Reader.open(blocks.map((block) => block.text).join('\n'), rulesOf(page));
    try {
      for (const [i, block] of blocks.entries()) {
        try {
          const run = block.mark ? MARKS[block.mark] : KINDS[block.kind];
          if (!run) throw new Error(`no way to run a block of kind "${block.kind}"; see test/end-to-end/docs.test.ts`);
          await run(reader, block, blocks.slice(i + 1));
        } catch (cause) {
          throw new Error(`${block.place}: ${cause.message}`, { cause });
        }
      }
    } finally {
      await reader.close();
    }
  });
});

test.each(PAGES)('each link of %s leads to a file and its heading', (page) => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  for (const [link, path, anchor] of readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    expect(existsSync(target), link).toBe(true);
    if (anchor)
      expect(
        readFileSync(target, 'utf8')
          .match(/(?<=^#+ ).*/gm)
          .map(anchorOf),
        link,
      ).toContain(anchor);
  }
});

// A path starts with a folder of the repository, and may leave out the extension, as Vitest's filters do. A source file
// may also be named by the end of its path.
test.each(PAGES)('each path in backticks in %s exists', (page) => {
  const folders = FILES.filter((file) => file.includes('/')).map((file) => file.split('/')[0]);
  const isNamed = (file, path) => file.startsWith(path) && /^([./]|$)/.test(file.slice(path.replace(/\/$/, '').length));
  const missing = codeWordsOf(page)
    .map((word) => word.replace(/^dist\/(.*)\.js$/, '$1.ts'))
    .filter((word) => /^[\w./-]+$/.test(word))
    .filter((word) => {
      if (word.includes('/') && folders.includes(word.split('/')[0])) return !FILES.some((file) => isNamed(file, word));
      return /\w\.(tsx?|lua|proto)$/.test(word) && !FILES.some((file) => `/${file}`.endsWith(`/${word}`));
    });
  expect(missing).toEqual([]);
});

test('the README lists every page', () => {
  const table = readFileSync('README.md', 'utf8').split('## Documentation')[1];
  expect(PAGES.slice(1).filter((page) => !table.includes(`](${page})`))).toEqual([]);
});

// The recipe runs apart from make, so that its ports can be swapped and no build rewrites dist/ under other tests.
test('the node of make run admits five logins', async () => {
  const recipe = execFileSync('make', ['--silent', '--no-print-directory', '--dry-run', '--old-file=build', 'run'], {
    encoding: 'utf8',
  });
  const reader = await Reader.open('', {});
  onTestFinished(() => reader.close());
  await reader.shell(`cd '${process.cwd()}'\n${recipe.replace('node dist/server/cli/main.js', 'weir')}`);
  const calls = "for (let i = 0; i < 6; i++) console.log((await weir.acquire('login', 'alice')).allowed);";
  expect(await reader.script(calls)).toContain(`${'true\n'.repeat(5)}false\n`);
});
