import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { call, session } from './api.js';
import { useAction } from './hooks.js';
import { Notice } from './parts.js';

export function SignIn({ onDone }: { onDone(): void }): JSX.Element {
  const [token, setToken] = useState('');
  const { error, run } = useAction();
  async function signIn(): Promise<void> {
    // A header cannot hold other characters.
    if (!/^[!-~]+$/.test(token.trim())) throw new Error('a token has only ASCII characters, and no space');
    session.signIn(token.trim());
    try {
      await call('getStatus');
    } catch (failure) {
      session.signOut();
      throw failure;
    }
    onDone();
  }
  return (
    <main class="page">
      <form
        class="card stack sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          void run(signIn);
        }}
      >
        <header class="row">
          <img src="dashboard/icon.svg" alt="" width={24} height={24} />
          <h1>Weir</h1>
        </header>
        <label class="stack tight">
          Admin token
          <input type="password" required value={token} onInput={(event) => setToken(event.currentTarget.value)} />
        </label>
        {error && (
          <Notice tone="bad" title="Not signed in:">
            {error.message}
          </Notice>
        )}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted small">It is the node's --admin-token, or your team's. It is kept until you close this tab.</p>
      </form>
    </main>
  );
}
