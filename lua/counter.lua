-- A counter as Redis stores it. The files in this folder are joined into one script: counter, bucket,
-- window, batch. They mirror core/counting operation for operation.
local call, pack, unpack_bytes, unpack, keys = redis.call, struct.pack, struct.unpack, unpack, KEYS
local floor, ceil, min, max, sub, HUGE = math.floor, math.ceil, math.min, math.max, string.sub, math.huge

local LEAKY_BUCKET, FIXED_WINDOW, SLIDING_LOG = 1, 2, 4

-- Format, algorithm, offset of the first live entry, expiry in Unix seconds, used, at, mark, since.
local FORMAT, HEADER, HEADER_SIZE = 1, '<BBI4I4dddd', 42
local BLANK = string.rep('\0', HEADER_SIZE)
-- Entries follow the header: time and count.
local ENTRY, ENTRY_SIZE = '<dd', 16
-- A sliding log longer than this is read in pages and changed in place, so its length does not set the cost.
local PAGE_SIZE = 4096
-- Past this size, appending an entry costs less than writing the whole value.
local LONG = 256
-- Keeps an expiry within what Redis accepts, however deep a key is in debt.
local MAX_KEEP_MS, LAST_SECOND = 3e12, 2 ^ 32 - 1

-- The counter in hand lives in these variables: a table for each would cost more than all the arithmetic.
local key, algorithm, head, expires, used, at, mark, since
-- `bytes` holds the stored value from offset `from`: all `size` bytes of it, unless `paged`. A new entry waits in
-- `tail`, since each joining of long strings costs Lua a copy and a hash.
local bytes, tail, from, size, paged
-- The limit that it was opened under, with the time and capacity that follow; the tokens that earlier steps
-- of this request will take; and, once it has changed, the time until which Redis must keep it.
local limit, now, capacity, pending, keep_until

local function set_aside()
  return {
    key, algorithm, head, expires, used, at, mark, since, bytes, tail, from, size, paged,
    limit, now, capacity, pending, keep_until,
  }
end

local function take_up(counter)
  key, algorithm, head, expires, used, at, mark, since, bytes, tail, from, size, paged,
  limit, now, capacity, pending, keep_until = unpack(counter)
end

-- Unpacks `length` bytes of the value.
local function read(format, offset, length)
  if offset < from or offset + length > from + #bytes then
    if paged then
      bytes, from = call('GETRANGE', key, offset, offset + PAGE_SIZE - 1), offset
    else
      bytes, tail, expires = bytes .. tail, '', 0
    end
  end
  return unpack_bytes(format, bytes, offset - from + 1)
end

-- An `expires` of 0 makes `save` write the whole value.
local function write_entry(offset, time, count)
  local entry = pack(ENTRY, time, count)
  if paged then
    call('SETRANGE', key, offset, entry)
    bytes = ''
  elseif offset == size then
    tail = tail .. entry
  else
    -- The entry has just been read, so it is in `bytes`.
    bytes, expires = sub(bytes, 1, offset) .. entry .. sub(bytes, offset + ENTRY_SIZE + 1), 0
  end
  if offset == size then size = size + ENTRY_SIZE end
end

local function drop_entries()
  if size == HEADER_SIZE then return end
  bytes, tail, from, head, size, paged, expires = BLANK, '', 0, HEADER_SIZE, HEADER_SIZE, false, 0
end

local function load(name, value, partial, clock)
  key, tail, from, limit, pending, keep_until = name, '', 0, false, 0, false
  if value then
    local _
    _, algorithm, head, expires, used, at, mark, since = unpack_bytes(HEADER, value)
    bytes, size = value, #value
    paged = partial and size == PAGE_SIZE
    if paged then size = call('STRLEN', name) end
  else
    algorithm, head, expires, used, at, mark, since = false, HEADER_SIZE, 0, 0, clock, 0, clock
    bytes, size, paged = BLANK, HEADER_SIZE, false
  end
end

-- Turning a number into an argument is slow, and few distinct expiries occur in one batch.
local as_text = {}

local function save(clock)
  local in_place = not paged or head * 2 < size
  if tail ~= '' then in_place = size > LONG and head * 4 < size end
  -- A write that leaves the expiry alone costs half as much, so an expiry is set with room to spare.
  if in_place and keep_until <= expires * 1000 then
    call('SETRANGE', key, '0', pack(HEADER, FORMAT, algorithm, head, expires, used, at, mark, since))
    if tail ~= '' then call('APPEND', key, tail) end
    return
  end
  local keep = keep_until - clock
  keep = (keep < MAX_KEEP_MS and keep or MAX_KEEP_MS) / 1000 + 2
  local seconds = keep - keep % 1
  local text = as_text[seconds]
  if not text then
    text = string.format('%d', seconds)
    as_text[seconds] = text
  end
  -- A little early, since Redis counts from its own reading of the clock.
  expires = clock / 1000 + seconds - 0.1
  if expires > LAST_SECOND then expires = LAST_SECOND end
  if paged and in_place then
    call('SETRANGE', key, '0', pack(HEADER, FORMAT, algorithm, head, expires, used, at, mark, since))
    call('EXPIRE', key, text)
    return
  end
  local value = pack(HEADER, FORMAT, algorithm, HEADER_SIZE, expires, used, at, mark, since)
  if head < size then value = value .. (paged and call('GETRANGE', key, head, -1) or sub(bytes, head + 1)) .. tail end
  call('SETEX', key, text, value)
end

local function warmth(time)
  return min(1, (1 + (2 * (time - since)) / limit.warm_up) / 3)
end
