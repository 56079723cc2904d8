-- Tries each command that the other scripts use, and replies with those that Redis refuses. Some of them run only for
-- certain calls, and Redis's own error does not always name them. It is a script of its own. KEYS[1] is a scratch key,
-- which the last command deletes.
local key = KEYS[1]
local tries = {
  { 'TIME' },
  { 'SETEX', key, 1, '' },
  { 'APPEND', key, '' },
  { 'SETRANGE', key, 0, '' },
  { 'GET', key },
  { 'MGET', key },
  { 'GETRANGE', key, 0, 0 },
  { 'STRLEN', key },
  { 'EXPIRE', key, 0 },
}
local refused = {}
for _, try in ipairs(tries) do
  local reply = redis.pcall(unpack(try))
  local fault = type(reply) == 'table' and reply.err or ''
  -- The words differ between versions. Other errors, such as a full Redis's, are the store's to report.
  if fault:find("can't run") or fault:find('permission') or fault:find('Unknown .* command') then
    refused[#refused + 1] = try[1]
  end
end
return refused
