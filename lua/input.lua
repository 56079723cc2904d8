-- The start of the script that applies a batch of steps at one instant, as core/limits does in memory. This file reads
-- the argument that server/store/redis/packing.ts packs, and the counters.
--
-- scripts/lua/build.ts joins the files, so each can use the local variables of those before it. It also inlines
-- constants and most functions; scripts/lua/inline.ts says which. Redis runs all of a script on each call, function
-- definitions too, so the functions that remain are defined only if needed.
local FORMAT = 1
local CALENDAR = 5
-- Lua hashes each byte of a string that it is given, so reading a long value is slow. Of a value that may be long, only
-- this much is read at first. If there is more, the value is "paged": it is read in parts and changed in place.
-- No whole value has exactly this size.
local FIRST_PAGE = 176
local FIRST_PAGE_END = '175'

local call, pack, unpack_bytes, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]

-- `clock` is 0 unless the caller sets the time. Counters are kept `grace` ms longer than needed. See call.lua for the
-- next three. `position` is where the rest of `input` begins.
local clock, grace, sequence, confirmed, not_after, limit_count, plain_count, step_count, position =
  unpack_bytes('<dddddHHH', input)
-- A numbered call has two more keys after its counters: see call.lua.
local key_count = sequence > 0 and #keys - 2 or #keys

local limits, has_windows, has_quotas = {}, false, false
for i = 1, limit_count do
  -- `use_limit` in step.lua names the fields.
  local fields = { unpack_bytes('<BBdddddBBdB', input, position) }
  limits[i], position = fields, fields[12]
  if fields[1] == CALENDAR then
    -- Four boundaries of periods, and the schedule.
    fields[13] = { unpack_bytes('<ddddd', input, position) }
    position, has_quotas = fields[13][6], true
  elseif not bucket_by_algorithm[fields[1]] then
    has_windows = true
  end
end

-- The keys past `plain_count` are those whose values may be long.
-- If there are none, the same command reads a numbered call's own two keys.
local read_count = plain_count == key_count and #keys or plain_count
local values = read_count > 0 and call('MGET', unpack(keys, 1, read_count)) or {}
for i = plain_count + 1, key_count do
  -- A value of another type gives an error, which is a table.
  local page = redis.pcall('GETRANGE', keys[i], '0', FIRST_PAGE_END)
  values[i] = page ~= '' and page
end

-- Every counter is read before any is written, so a value that is no counter stops the batch with nothing changed. The
-- error lists each such key's place and first byte, and the node sends the rest again.
local byte, unreadable = string.byte, false
for i = 1, key_count do
  local value = values[i]
  if value then
    -- A whole value is a header of 42 bytes, and entries of 16.
    local length = #value
    if length < 42 or length % 16 ~= 10 and length ~= FIRST_PAGE or byte(value) ~= FORMAT then
      unreadable = (unreadable or 'WEIRFORMAT') .. ' ' .. i .. ':' .. (length > 0 and byte(value) or 0)
    end
  end
end
if unreadable then return redis.error_reply(unreadable) end
