-- Applies the steps. They come in series: the same step on each of a row of keys, or one shared step.

-- Flags that are added to an operation: see shared.lua. A joined step is of one request with the next.
local SHARED = 8
local JOINED = 16
local NEXT_USE = 32
-- `unpack` fails near 8,000 items.
local PIECE = 4096

while position < #input do
  local code, limit_index, first, last
  code, limit_index, cost, argument, first, last, position = unpack_bytes('<BHddHH', input, position)
  operation = code % SHARED
  if limit ~= limits[limit_index] then
    limit = limits[limit_index]
    use_limit()
  end
  if code < SHARED then
    for i = first, last do
      index = i
      load()
      open()
      judge()
      commit()
      if keep_until then save() end
    end
  else
    local flags = code % NEXT_USE
    index, joined, next_use = first, flags >= JOINED, (code - flags) / NEXT_USE
    apply_shared()
  end
end

local packed = ''
for first = 1, reply_size, PIECE do
  local count = math.min(PIECE, reply_size - first + 1)
  packed = packed .. pack('<' .. ('d'):rep(count), unpack(reply, first, first + count - 1))
end
return packed
