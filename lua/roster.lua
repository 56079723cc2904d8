-- The nodes that count in this database under one namespace. It is a script of its own, which each node runs once a
-- second. KEYS[1] holds JSON: { format, nodes = { [id] = entry } }. ARGV is the caller's id, and its entry as JSON.
-- The reply is the roster as the caller found it.
local FORMAT = 1
local KEEP_SECONDS = 10

local stored = redis.call('GET', KEYS[1])
local readable, roster = pcall(cjson.decode, stored or '')
if not (readable and type(roster) == 'table' and roster.format) then
  stored, roster = false, { format = FORMAT, nodes = {} }
end
if roster.format ~= FORMAT then
  return stored
end

local now = tonumber(redis.call('TIME')[1])
for id, entry in pairs(roster.nodes) do
  -- The clock may have stepped either way.
  if math.abs(now - entry.at) > KEEP_SECONDS then
    roster.nodes[id] = nil
  end
end
local own = cjson.decode(ARGV[2])
own.at = now
roster.nodes[ARGV[1]] = own
redis.call('SETEX', KEYS[1], KEEP_SECONDS, cjson.encode(roster))
return stored
