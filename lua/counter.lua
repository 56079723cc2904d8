-- A counter as Redis stores it.

-- Format, algorithm, offset of the first live entry, expiry in Unix seconds, used, at, mark, since.
-- The mark is a bucket's `full_at` or a window's `newest`. `since` is stored negated where `within_burst` holds.
-- core/limits/counter.ts explains each.
local HEADER = '<BBI4I4dddd'
local HEADER_SIZE = 42
local AFTER_FORMAT = '<xBI4I4dddd'
-- The header's last four, which are all that changes on most calls.
local LEVELS = '<dddd'
local LEVELS_AT = '10'
-- A window's entries follow the header: time and count.
local ENTRY = '<dd'
local ENTRY_SIZE = 16
-- The header and `oldest`, which is the time field of the first stored entry. Once that entry has expired, its field
-- is reused for the time of the oldest live one, so that the first page tells whether any entry is due to expire.
local AND_OLDEST = '<BBI4I4ddddd'
local AFTER_FORMAT_AND_OLDEST = '<xBI4I4ddddd'
-- The size of a paged value whose end has not been seen.
local UNKNOWN = 1e15
-- These keep an expiry within what Redis accepts, however deep a key is in debt.
local MAX_KEEP_MS = 3e12
local LAST_SECOND = 4294967295

-- The current step, limit and counter live in variables, since a table for each would cost more than the arithmetic.

-- The step. `index` is its key's place in KEYS. `argument` is as in core/limits/step.ts, and is named where it is read.
local index, operation, cost, argument
-- The tokens that the step takes, or if negative gives back, and the time of that charge.
local amount, charged_at
-- The limit: its algorithm's number, `rate` tokens in `per` ms, and its whole capacity. `warm_up` is in ms, or false.
local wanted, rate, per, full, warm_up
-- Its row of `limits`, its arithmetic's number, and that arithmetic's function of this name.
local limit, arithmetic, time_to_free
-- The counter. `algorithm` is false for a new one.
local key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest
-- `bytes` holds the stored value from offset `from`: to its end at `size`, unless `paged`.
local bytes, from, size, paged
-- The counter's time and capacity now; and, once it has changed, the time until which Redis must keep it.
local now, capacity, keep_until

local function load()
  local mark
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
  if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end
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

-- The expiry that `choose_expiry` chose, in seconds from now, as text.
local lifetime

-- A write that leaves the expiry alone costs half as much, so an expiry is set with room to spare.
local function choose_expiry()
  local keep = keep_until - clock
  -- A paged value belongs to a busy key, and needs an extra command for each new expiry, so it gets more room.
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
  local mark, signed_since = full_at + newest, within_burst and -since or since
  if lasts and size == HEADER_SIZE then
    call('SETRANGE', key, LEVELS_AT, pack(LEVELS, used, at, mark, signed_since))
  elseif paged and head * 2 < size or lasts and not paged then
    if not lasts then
      choose_expiry()
      call('EXPIRE', key, lifetime)
    end
    call('SETRANGE', key, '0', pack(AND_OLDEST, FORMAT, algorithm, head, expires, used, at, mark, signed_since, oldest))
  else
    choose_expiry()
    local value = pack(HEADER, FORMAT, algorithm, HEADER_SIZE, expires, used, at, mark, signed_since)
    if head < size then
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1))
    end
    call('SETEX', key, lifetime, value)
  end
end

local function warmth(time) return math.min(1, (1 + (2 * (time - since)) / warm_up) / 3) end
