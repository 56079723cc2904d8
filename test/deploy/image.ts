// Carries out a Dockerfile with no container engine. Each stage is a folder, and PATH stands in for its base image.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join, posix, relative, resolve } from 'node:path';
import { promisify } from 'node:util';
import dockerignore from '@balena/dockerignore';
import { DockerfileParser } from 'dockerfile-ast';
import { scratchFolder } from '../rig/processes.js';

interface Stage {
  root: string;
  workdir: string;
  env: Record<string, string>;
}

// The lock file pins every package, so npm's cache gives the same result sooner.
const BUILD_ENV = { ...process.env, npm_config_prefer_offline: 'true' };

const shell = (script, options) => promisify(execFile)('sh', ['-c', script], options);
const wordsOf = (instruction) => instruction.getArguments().map((argument) => argument.getValue());

/** Resolves to the last stage. */
export async function buildImage(dockerfile) {
  const ignored = dockerignore({ ignorecase: false }).add(readFileSync('.dockerignore', 'utf8'));
  const inContext = (path) => resolve(path) === resolve('.') || !ignored.ignores(relative('.', path));
  const stages = new Map();
  let stage: Stage;
  const workdir = () => join(stage.root, stage.workdir);

  const steps = {
    async FROM(from) {
      const major = from.getImage().match(/^node:(\d+)-/)?.[1];
      const { stdout } = await shell('node --version');
      if (!stdout.startsWith(`v${major}.`)) throw new Error(`Node ${stdout} cannot stand in for ${from.getImage()}`);
      stage = { root: scratchFolder(), workdir: '/', env: {} };
      stages.set(from.getBuildStage(), stage);
    },
    WORKDIR(step) {
      stage.workdir = posix.resolve(stage.workdir, step.getArgumentsContent());
      mkdirSync(workdir(), { recursive: true });
    },
    COPY(step) {
      const sources = wordsOf(step);
      const target = join(stage.root, posix.resolve(stage.workdir, sources.pop()));
      const from = stages.get(step.getFromFlag()?.getValue() ?? '');
      for (const source of sources) {
        const path = from ? join(from.root, source) : source;
        const options = { recursive: true, verbatimSymlinks: true, ...(!from && { filter: inContext }) };
        cpSync(path, statSync(path).isDirectory() ? target : join(target, basename(path)), options);
      }
    },
    RUN: (step) => shell(step.getArgumentsContent(), { cwd: workdir(), env: BUILD_ENV }),
    ENV(step) {
      for (const property of step.getProperties()) stage.env[property.getName()] = property.getValue();
    },
    USER: (step) => Object.assign(stage, { user: step.getArgumentsContent() }),
    EXPOSE: (step) => Object.assign(stage, { ports: wordsOf(step).map(Number) }),
    ENTRYPOINT: (step) => Object.assign(stage, { entrypoint: JSON.parse(step.getArgumentsContent()) }),
    CMD: (step) => Object.assign(stage, { cmd: JSON.parse(step.getArgumentsContent()) }),
  };
  for (const step of DockerfileParser.parse(readFileSync(dockerfile, 'utf8')).getInstructions()) {
    if (!steps[step.getKeyword()]) throw new Error(`this test cannot carry out ${step.getKeyword()}`);
    await steps[step.getKeyword()](step);
  }
  const folders = stage.env.PATH.split(':').map((path) => (path === '$PATH' ? process.env.PATH : stage.root + path));
  return { ...stage, cwd: workdir(), env: { ...stage.env, PATH: folders.join(':') } };
}
