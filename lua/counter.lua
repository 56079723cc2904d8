-- A counter as Redis stores it.

-- Format, algorithm, offset of the first live entry, expiry in Unix seconds, used, at, mark, since.
local HEADER = '<BBI4I4dddd'
local HEADER_SIZE = 42
-- A window's entries follow the header: time and count.
local ENTRY = '<dd'
local ENTRY_SIZE = 16
-- Past this size, appending an entry costs less than writing the whole value.
local LONG = 160
-- These keep an expiry within what Redis accepts, however deep a key is in debt.
local MAX_KEEP_MS = 3e12
local LAST_SECOND = 4294967295

-- The limit and the counter in hand live in these variables: a table for each would cost more than all the arithmetic.
-- `warm_up` is false if the limit has none.
local rate, per, full, warm_up
local key, algorithm, head, expires, used, at, mark, since
-- `bytes` holds the stored value from offset `from`: to its end at `size`, unless `paged`. A new entry waits in
-- `tail`, since each joining of long strings costs Lua a copy and a hash.
local bytes, tail, from, size, paged
-- The counter's time and capacity now; and, once it has changed, the time until which Redis must keep it.
local now, capacity, keep_until

local function load(index)
  local value, _ = values[index]
  key, tail, paged, keep_until = keys[index], '', false, false
  if value then
    _, algorithm, head, expires, used, at, mark, since = unpack_bytes(HEADER, value)
    bytes, from, size = value, 0, #value
    if index > plain_count and size == PAGE_SIZE then size, paged = call('STRLEN', key), true end
  else
    algorithm, head, expires, used, at, mark, since = false, HEADER_SIZE, 0, 0, clock, 0, clock
    bytes, from, size = '', HEADER_SIZE, HEADER_SIZE
  end
end

-- An `expires` of 0 makes `save` write the whole value.
local function drop_entries()
  if size == HEADER_SIZE then return end
  bytes, tail, from, head, size, paged, expires = '', '', HEADER_SIZE, HEADER_SIZE, HEADER_SIZE, false, 0
end

-- Turning a number into an argument is slow, and few distinct expiries occur in one batch.
local as_text = {}

local function save()
  local in_place = not paged or head * 2 < size
  if tail ~= '' then in_place = size > LONG and head * 3 < size end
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
  if head < size then
    value = value .. (paged and call('GETRANGE', key, head, -1) or bytes:sub(head - from + 1)) .. tail
  end
  call('SETEX', key, text, value)
end

local function warmth(time)
  return math.min(1, (1 + (2 * (time - since)) / warm_up) / 3)
end
