-- A counter as Redis stores it.

-- Format, algorithm, offset of the first live entry, expiry in Unix seconds, used, at, mark, since.
-- `since` is stored negated where `within_burst` holds; see core/limits/counter.ts.
local HEADER = '<BBI4I4dddd'
local HEADER_SIZE = 42
local AFTER_FORMAT = '<xBI4I4dddd'
-- The header's last four, which are all that changes on most calls.
local LEVELS = '<dddd'
local LEVELS_AT = '10'
-- A window's entries follow the header: time and count.
local ENTRY = '<dd'
local ENTRY_SIZE = 16
-- The first entry's time is never after that of any live one. Once that entry has expired, the time of the oldest live
-- one is written over its own, so that the first page tells whether anything is due.
local AND_OLDEST = '<BBI4I4ddddd'
local AFTER_FORMAT_AND_OLDEST = '<xBI4I4ddddd'
-- The size of a paged value whose end has not been seen.
local UNKNOWN = 1e15
-- These keep an expiry within what Redis accepts, however deep a key is in debt.
local MAX_KEEP_MS = 3e12
local LAST_SECOND = 4294967295

-- The step, the limit and the counter in hand live in variables: a table for each would cost more than the arithmetic.
-- `amount` is what the step takes, or if negative gives back, and `charged_at` the time of that charge. `warm_up` is
-- false if the limit has none.
local index, operation, cost, bound, amount, charged_at
local wanted, rate, per, full, warm_up
local key, algorithm, head, expires, used, at, mark, since, within_burst, oldest
-- `bytes` holds the stored value from offset `from`: to its end at `size`, unless `paged`.
local bytes, from, size, paged
-- The counter's time and capacity now; and, once it has changed, the time until which Redis must keep it.
local now, capacity, keep_until

local function load()
  key, bytes, paged, keep_until = keys[index], values[index], false, false
  if not bytes then
    algorithm, head, expires, used, at, mark, since = false, HEADER_SIZE, 0, 0, clock, 0, clock
    bytes, from, size = '', HEADER_SIZE, HEADER_SIZE
  else
    from, size = 0, #bytes
    if size == HEADER_SIZE then
      algorithm, head, expires, used, at, mark, since = unpack_bytes(AFTER_FORMAT, bytes)
    else
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes(AFTER_FORMAT_AND_OLDEST, bytes)
      if size == FIRST_PAGE then size, paged = UNKNOWN, true end
    end
  end
  within_burst = since < 0
  if within_burst then since = -since end
end

-- An `expires` of 0 makes `save` write the whole header, and the whole value unless it is paged.
local function drop_entries()
  if size > HEADER_SIZE then
    bytes, from, head, size, paged, expires = '', HEADER_SIZE, HEADER_SIZE, HEADER_SIZE, false, 0
  end
end

-- Turning a number into an argument is slow, and one batch has few distinct ones.
local texts = {}
local function as_text(number)
  local text = string.format('%d', number)
  texts[number] = text
  return text
end

-- The seconds of the next expiry.
local lifetime

-- A write that leaves the expiry alone costs half as much, so an expiry is set with room to spare.
local function choose_expiry()
  local keep = keep_until - clock
  -- A long value has many calls, and each new expiry is a command of its own.
  if paged then keep = keep * 1.25 end
  keep = (keep < MAX_KEEP_MS and keep or MAX_KEEP_MS) / 1000 + 2
  local seconds = keep - keep % 1
  lifetime = texts[seconds + lead] or as_text(seconds + lead)
  -- A little early, since Redis counts from its own reading of the clock.
  expires = clock / 1000 + seconds - 0.1
  if expires > LAST_SECOND then expires = LAST_SECOND end
end

local function save()
  local lasts = keep_until <= expires * 1000
  local since = within_burst and -since or since
  if lasts and size == HEADER_SIZE then
    call('SETRANGE', key, LEVELS_AT, pack(LEVELS, used, at, mark, since))
  elseif paged and head * 2 < size or lasts and not paged then
    if not lasts then
      choose_expiry()
      call('EXPIRE', key, lifetime)
    end
    call('SETRANGE', key, '0', pack(AND_OLDEST, FORMAT, algorithm, head, expires, used, at, mark, since, oldest))
  else
    choose_expiry()
    local value = pack(HEADER, FORMAT, algorithm, HEADER_SIZE, expires, used, at, mark, since)
    if head < size then
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1))
    end
    call('SETEX', key, lifetime, value)
  end
end

local function warmth(time) return math.min(1, (1 + (2 * (time - since)) / warm_up) / 3) end
