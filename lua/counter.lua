-- A counter as Redis stores it. The files in this folder are joined into one script: counter, bucket,
-- window, batch. They mirror core/counting operation for operation.
local call, pack, unpack_bytes = redis.call, struct.pack, struct.unpack
local floor, ceil, min, max, sub, HUGE = math.floor, math.ceil, math.min, math.max, string.sub, math.huge

local LEAKY_BUCKET, FIXED_WINDOW, SLIDING_LOG = 1, 2, 4

-- Format, algorithm, offset of the first live entry, used, at, mark, since. Entries follow.
local FORMAT, HEADER, HEADER_SIZE = 1, '<BBI4dddd', 38
-- Time and count.
local ENTRY, ENTRY_SIZE = '<dd', 16
-- A sliding log longer than this is read in pages and changed in place, so its length does not set the cost.
local PAGE_SIZE = 4096

-- `bytes` holds the stored value from offset `from`: all of it, unless `paged`.
local function read_entry(c, offset)
  if c.paged and (offset < c.from or offset + ENTRY_SIZE > c.from + #c.bytes) then
    c.bytes, c.from = call('GETRANGE', c.key, offset, offset + PAGE_SIZE - 1), offset
  end
  return unpack_bytes(ENTRY, c.bytes, offset - c.from + 1)
end

local function write_entry(c, offset, time, count)
  local entry = pack(ENTRY, time, count)
  if c.paged then
    call('SETRANGE', c.key, offset, entry)
    c.bytes = ''
  else
    c.bytes = sub(c.bytes, 1, offset) .. entry .. sub(c.bytes, offset + ENTRY_SIZE + 1)
  end
  c.size = max(c.size, offset + ENTRY_SIZE)
end

local BLANK = string.rep('\0', HEADER_SIZE)

local function drop_entries(c)
  c.bytes, c.from, c.head, c.size, c.paged = BLANK, 0, HEADER_SIZE, HEADER_SIZE, false
end

local function load(key, bytes, partial, clock)
  local format, algorithm, head, used, at, mark, since = FORMAT, false, HEADER_SIZE, 0, clock, 0, clock
  if bytes and bytes ~= '' then
    format, algorithm, head, used, at, mark, since = unpack_bytes(HEADER, #bytes < HEADER_SIZE and bytes .. BLANK or bytes)
    if format ~= FORMAT then
      error({ err = 'WEIRFORMAT a counter is stored in format ' .. format .. '; this node reads format ' .. FORMAT })
    end
  else
    bytes = BLANK
  end
  local paged = partial and #bytes == PAGE_SIZE
  return {
    key = key, algorithm = algorithm, used = used, at = at, mark = mark, since = since,
    bytes = bytes, from = 0, head = head, size = paged and call('STRLEN', key) or #bytes, paged = paged,
    limit = false, now = 0, capacity = 0, pending = 0, keep = false,
  }
end

local function save(c, seconds)
  if c.paged and c.head * 2 < c.size then
    call('SETRANGE', c.key, 0, pack(HEADER, FORMAT, c.algorithm, c.head, c.used, c.at, c.mark, c.since))
    call('EXPIRE', c.key, seconds)
    return
  end
  local value = pack(HEADER, FORMAT, c.algorithm, HEADER_SIZE, c.used, c.at, c.mark, c.since)
  if c.head < c.size then
    value = value .. (c.paged and call('GETRANGE', c.key, c.head, -1) or sub(c.bytes, c.head + 1))
  end
  call('SETEX', c.key, seconds, value)
end

local function warmth(c, limit, now)
  if limit.warm_up == 0 then return 1 end
  return min(1, (1 + (2 * (now - c.since)) / limit.warm_up) / 3)
end
