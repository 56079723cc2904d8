-- Fixed window, sliding window and sliding log, on the counter in hand. See core/counting/window.ts.
local SUB_WINDOWS = 128
-- Eight entries. Unpacking them costs little more than unpacking one.
local STRIDE = '<dddddddddddddddd'
local STRIDE_SIZE = 128

local read, write_entry, slot, expiry, window_time_to_free

if has_windows then
  -- Unpacks `length` bytes of the value.
  function read(format, offset, length)
    if offset < from or offset + length > from + #bytes then
      if paged then
        bytes, from = call('GETRANGE', key, offset, offset + PAGE_SIZE - 1), offset
      else
        bytes, tail, expires = bytes .. tail, '', 0
      end
    end
    return unpack_bytes(format, bytes, offset - from + 1)
  end

  function write_entry(offset, time, count)
    local entry = pack(ENTRY, time, count)
    if paged then
      call('SETRANGE', key, offset, entry)
      bytes = ''
    elseif offset == size then
      tail = tail .. entry
    else
      -- The entry has just been read, so it is in `bytes`.
      bytes, expires = bytes:sub(1, offset - from) .. entry .. bytes:sub(offset - from + ENTRY_SIZE + 1), 0
    end
    if offset == size then size = size + ENTRY_SIZE end
  end

  function slot(time)
    if algorithm == SLIDING_LOG then return time end
    local slots = time / (algorithm == FIXED_WINDOW and per or per / SUB_WINDOWS)
    -- A call to `math.floor` would cost more than all the rest.
    return slots - slots % 1
  end

  function expiry(time)
    if algorithm == FIXED_WINDOW then return (slot(time) + 1) * per end
    return time + per
  end

  function window_time_to_free(tokens)
    if tokens <= used - mark then
      local freed, start = 0, head
      while tokens - freed > 8 and start + STRIDE_SIZE <= size do
        local _, a, _, b, _, c, _, d, _, e, _, f, _, g, _, h = read(STRIDE, start, STRIDE_SIZE)
        local after = freed + a + b + c + d + e + f + g + h
        if after >= tokens then break end
        freed, start = after, start + STRIDE_SIZE
      end
      for offset = start, size - 1, ENTRY_SIZE do
        local time, count = read(ENTRY, offset, ENTRY_SIZE)
        freed = freed + count
        if freed >= tokens then return expiry(time) - now end
      end
    end
    local left = expiry(at) - now
    return left > 0 and left or 0
  end
end

local function window_adopt()
  used = math.ceil(used)
  mark = used
end

local function window_advance()
  if expiry(at) <= now then
    used, mark = 0, 0
    drop_entries()
  end
  while head < size do
    local time, count = read(ENTRY, head, ENTRY_SIZE)
    if count > 0 and expiry(time) > now then break end
    used, head = used - count, head + ENTRY_SIZE
  end
end

local function window_charge()
  if mark > 0 and at ~= now and slot(at) ~= slot(now) then
    write_entry(size, at, mark)
    mark = 0
  end
  at, mark, used = now, mark + amount, used + amount
end

local function window_refund()
  local charged_in = slot(bound)
  if charged_in == slot(at) then
    local back = math.min(-amount, mark)
    mark, used = mark - back, used - back
  else
    local low, high = head, size
    while low < high do
      local middle = low + ENTRY_SIZE * math.floor((high - low) / (2 * ENTRY_SIZE))
      if slot((read(ENTRY, middle, ENTRY_SIZE))) < charged_in then low = middle + ENTRY_SIZE else high = middle end
    end
    if low < size then
      local time, count = read(ENTRY, low, ENTRY_SIZE)
      if slot(time) == charged_in then
        local back = math.min(-amount, count)
        write_entry(low, time, count - back)
        used = used - back
      end
    end
  end
end
