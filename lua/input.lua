-- The files in this folder are joined into one script, in the order that server/store/redis/script.ts gives. It applies a
-- batch of steps at one instant, and mirrors core/limits. server/store/redis/packing.ts has the other end of its packed
-- argument and reply.
--
-- Calls, and variables that a function shares, cost Lua more than the arithmetic. So the joining writes three things
-- into each place that uses them: an upper-case constant; a one-line function of `time`, which must be given a variable;
-- and the body of an unindented local function with no parameters, which may not `return`. And since Redis runs all of a
-- script on each call, other functions are defined only if needed.
local FORMAT = 1
local LEAKY_BUCKET = 1
local FIXED_WINDOW = 2
local SLIDING_LOG = 4
-- Lua hashes each byte that it is given. So of a sliding window or log only this much is read at first, and one that
-- is longer is changed in place. No whole value has this size.
local FIRST_PAGE = 176
local FIRST_PAGE_END = '175'

local call, pack, unpack_bytes, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]

local clock, grace, sequence, confirmed, not_after, limit_count, plain_count, step_count, position =
  unpack_bytes('<dddddHHH', input)
-- A numbered call has two more keys after its counters: see call.lua.
local key_count = sequence > 0 and #keys - 2 or #keys

local limits, has_windows = {}, false
for i = 1, limit_count do
  local limit = { unpack_bytes('<BBdddd', input, position) }
  limits[i], position = limit, limit[7]
  has_windows = has_windows or limit[1] > LEAKY_BUCKET
end

-- The keys past `plain_count` are sliding windows and logs.
local values = plain_count > 0 and call('MGET', unpack(keys, 1, plain_count)) or {}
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
