import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Transcript } from './transcript.js';

const FOLDER = join(import.meta.dirname, 'transcripts');

export const NAMES = readdirSync(FOLDER).map((file) => file.replace(/\.yaml$/, ''));
export const pathOf = (name: string) => join(FOLDER, `${name}.yaml`);
export const read = (name: string): Transcript => parse(readFileSync(pathOf(name), 'utf8'));
