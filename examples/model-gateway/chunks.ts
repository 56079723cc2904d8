import type { Chunk } from './provider.js';

/** Reads an answer of one JSON object a line. Leaving the loop early hangs up. */
export async function* chunksOf(response: Response): AsyncGenerator<Chunk> {
  let partial = '';
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const lines = (partial + text).split('\n');
    partial = lines.pop()!;
    for (const line of lines) yield JSON.parse(line);
  }
}
