// The Forwarded header of RFC 7239.

/** More than a policy follows. */
const MAX_ELEMENTS = 64;
const FOR = /^for=("?)([\w.:%[\]-]+)\1$/i;

/**
 * The `for` of each element, in order, or `unknown` where there is none. The header is read from the right, as proxies
 * append to it, so a quote that a visitor left open cannot swallow what they wrote.
 */
export function forwardedAddresses(header: string): string[] {
  const addresses: string[] = [];
  let address: string | undefined;
  let quoted = false;
  let end = header.length;
  for (let i = end - 1; i >= -1 && addresses.length < MAX_ELEMENTS; i--) {
    const char = header[i] ?? ',';
    // An opening quote follows `=`, so one that follows a backslash is part of the value.
    if (char === '"') quoted = !quoted || header[i - 1] === '\\';
    if (quoted || (char !== ',' && char !== ';')) continue;
    const pair = header.slice(i + 1, end).trim();
    address ??= FOR.exec(pair)?.[2];
    end = i;
    if (char === ';') continue;
    addresses.push(address ?? 'unknown');
    address = undefined;
  }
  return addresses.reverse();
}
