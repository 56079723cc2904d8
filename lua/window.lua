-- Fixed window, sliding window and sliding log. See core/counting/window.ts.
local window = {}
local SUB_WINDOWS = 128

local function slot(limit, time)
  if limit.algorithm == SLIDING_LOG then return time end
  return floor(time / (limit.algorithm == FIXED_WINDOW and limit.per or limit.per / SUB_WINDOWS))
end

local function expiry(limit, time)
  if limit.algorithm == FIXED_WINDOW then return (slot(limit, time) + 1) * limit.per end
  return time + limit.per
end

function window.adopt(c)
  c.used = ceil(c.used)
  c.mark = c.used
end

function window.advance(c, limit, now)
  if expiry(limit, c.at) <= now then
    c.used, c.mark = 0, 0
    drop_entries(c)
  end
  while c.head < c.size do
    local time, count = read_entry(c, c.head)
    if expiry(limit, time) > now then break end
    c.used, c.head = c.used - count, c.head + ENTRY_SIZE
  end
end

function window.time_to_free(c, limit, now, tokens)
  if tokens <= c.used - c.mark then
    local freed = 0
    for offset = c.head, c.size - 1, ENTRY_SIZE do
      local time, count = read_entry(c, offset)
      freed = freed + count
      if freed >= tokens then return expiry(limit, time) - now end
    end
  end
  local left = expiry(limit, c.at) - now
  return left > 0 and left or 0
end

function window.charge(c, limit, now, cost)
  if c.mark > 0 and c.at ~= now and slot(limit, c.at) ~= slot(limit, now) then
    write_entry(c, c.size, c.at, c.mark)
    c.mark = 0
  end
  c.at, c.mark, c.used = now, c.mark + cost, c.used + cost
end

function window.refund(c, limit, tokens, charged_at)
  local wanted = slot(limit, charged_at)
  if wanted == slot(limit, c.at) then
    local back = min(tokens, c.mark)
    c.mark, c.used = c.mark - back, c.used - back
    return
  end
  local low, high = c.head, c.size
  while low < high do
    local middle = low + ENTRY_SIZE * floor((high - low) / (2 * ENTRY_SIZE))
    if slot(limit, (read_entry(c, middle))) < wanted then low = middle + ENTRY_SIZE else high = middle end
  end
  if low == c.size then return end
  local time, count = read_entry(c, low)
  if slot(limit, time) == wanted then
    local back = min(tokens, count)
    write_entry(c, low, time, count - back)
    c.used = c.used - back
  end
end
