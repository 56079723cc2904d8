// A client's id starts with its name, so that every node which meets the id can show the name.

/** A node adds the name of a limited token after it. */
const UUID_AT_END = /#[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=$| \(token )/;

export const MAX_CLIENT_NAME = 128;

export function clientId(name: string, uuid: string): string {
  return `${name}#${uuid}`;
}

/** What an operator is shown for a client's id, or for a tenant, which may be one. Any other text stays as it is. */
export function clientName(id: string): string {
  return id.replace(UUID_AT_END, '');
}
