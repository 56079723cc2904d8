-- Fixed window, sliding window and sliding log, on the current counter. See core/limits/algorithms/window.ts.

-- Eight entries. Unpacking them costs little more than unpacking one.
local STRIDE = '<dddddddddddddddd'
local STRIDE_SIZE = 128

-- Most reads want the next entry or two. Pages that follow one another grow, up to the largest.
local SMALLEST_PAGE = 48
local LARGEST_PAGE = 4096

-- Of the current limit. `slot_ms` is false for a log, where each instant is a slot.
local aligned, slot_ms

-- `x - x % 1` rounds down, and is much cheaper than a call to `math.floor`.
local function slot(time) return slot_ms and time / slot_ms - time / slot_ms % 1 or time end
local function expiry(time) return aligned and (slot(time) + 1) * per or time + per end

local read, window_time_to_free
-- How far the last search for many tokens came, so that the next one on that counter can go on from there.
-- Any charge or refund clears it.
local searched_key, searched_head, searched_tokens, searched_to = false, 0, 0, 0

if has_windows then
  -- Unpacks `length` bytes of the value, or gives nothing if it ends sooner.
  function read(format, offset, length)
    local stop = from + #bytes
    if offset < from or offset + length > stop then
      if offset + length > size then return end
      local span = SMALLEST_PAGE
      if from > 0 and offset >= from and offset <= stop then span = math.min(4 * #bytes, LARGEST_PAGE) end
      if span < length then span = length end
      local last = offset + span - 1
      bytes, from = call('GETRANGE', key, texts[offset] or as_text(offset), texts[last] or as_text(last)), offset
      if #bytes < span then size = offset + #bytes end
      if #bytes < length then return end
    end
    return unpack_bytes(format, bytes, offset - from + 1)
  end

  function window_time_to_free(tokens)
    if tokens <= used - newest then
      local freed, start = 0, head
      if key == searched_key and head == searched_head and tokens > searched_tokens then
        freed, start = searched_tokens, searched_to
      end
      while tokens - freed > 8 do
        local _, a, _, b, _, c, _, d, _, e, _, f, _, g, _, h = read(STRIDE, start, STRIDE_SIZE)
        local after = a and freed + a + b + c + d + e + f + g + h
        if not after or after >= tokens then break end
        freed, start = after, start + STRIDE_SIZE
      end
      if freed > 0 then searched_key, searched_head, searched_tokens, searched_to = key, head, freed, start end
      for offset = start, size, ENTRY_SIZE do
        local time, count = read(ENTRY, offset, ENTRY_SIZE)
        if not time then break end
        freed = freed + count
        if freed >= tokens then return expiry(time) - now end
      end
    end
    local left = expiry(at) - now
    return left > 0 and left or 0
  end
end

local function window_use()
  slot_ms, aligned, time_to_free = limit[7] > 0 and limit[7], limit[9] == 1, window_time_to_free
end

local function window_adopt()
  used = math.ceil(used)
  newest = used
end

local function pass_spent_entries()
  while head < size do
    local time, count = read(ENTRY, head, ENTRY_SIZE)
    if not time then break end
    oldest = time
    if count > 0 and expiry(time) > now then break end
    used, head = used - count, head + ENTRY_SIZE
  end
end

local function window_advance()
  if expiry(at) <= now then
    used, newest = 0, 0
    drop_entries()
  elseif head < size and expiry(oldest) <= now then
    pass_spent_entries()
  end
end

local function window_charge()
  if newest > 0 and at ~= charged_at and slot(at) ~= slot(charged_at) then
    if paged then
      size = call('APPEND', key, pack(ENTRY, at, newest))
    else
      if size == HEADER_SIZE then oldest = at end
      bytes, size, expires = bytes .. pack(ENTRY, at, newest), size + ENTRY_SIZE, 0
    end
    newest = 0
  end
  at, newest, used = charged_at, newest + amount, used + amount
end

-- What `search` finds: the offset of the first live entry in the slot of `charged_at` or a later one, and that entry's
-- time and count. The time is nil unless the entry is in that very slot.
local place_found, time_found, count_found

local function search()
  if size == UNKNOWN then size = call('STRLEN', key) end
  local charged_in, low, high = slot(charged_at), head, size
  while low < high do
    local middle = low + ENTRY_SIZE * math.floor((high - low) / (2 * ENTRY_SIZE))
    local time = read(ENTRY, middle, ENTRY_SIZE)
    if slot(time) < charged_in then low = middle + ENTRY_SIZE else high = middle end
  end
  place_found, time_found, count_found = low, read(ENTRY, low, ENTRY_SIZE)
  if time_found and slot(time_found) ~= charged_in then time_found = nil end
end

-- Writes over the entry that was found.
local function replace_entry()
  local entry = pack(ENTRY, time_found, count_found)
  if paged then
    call('SETRANGE', key, place_found, entry)
    bytes, from = entry, place_found
  else
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + ENTRY_SIZE + 1), 0
  end
end

local function insert_entry()
  local entry = pack(ENTRY, charged_at, amount)
  if paged then
    bytes, from = entry .. call('GETRANGE', key, place_found, '-1'), place_found
    call('SETRANGE', key, place_found, bytes)
  else
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 1), 0
  end
  size = size + ENTRY_SIZE
end

local function window_backdate()
  if expiry(charged_at) > now then
    if charged_at >= at or newest > 0 and slot(charged_at) == slot(at) then
      charged_at = math.max(charged_at, at)
      window_charge()
    else
      search()
      if time_found then
        local next_time = read(ENTRY, place_found + ENTRY_SIZE, ENTRY_SIZE) or at
        time_found, count_found = math.max(time_found, math.min(charged_at, next_time)), count_found + amount
        replace_entry()
      else
        insert_entry()
      end
      if place_found == head then oldest = time_found or charged_at end
      used = used + amount
    end
  end
end

local function window_release()
  local left = -amount
  search()
  while left > 0 and place_found < size do
    time_found, count_found = read(ENTRY, place_found, ENTRY_SIZE)
    local back = math.min(left, count_found)
    if back > 0 then
      count_found, used, left = count_found - back, used - back, left - back
      replace_entry()
    end
    place_found = place_found + ENTRY_SIZE
  end
  local owed, back = left, math.min(left, newest)
  newest, left = newest - back, left - back
  if left > 0 and head < size then
    -- Redis cannot shorten a value in place, so it is read whole and written again.
    local live = paged and call('GETRANGE', key, as_text(head), '-1') or bytes:sub(head - from + 1)
    local length, last = #live, ''
    while left > 0 and length > 0 do
      length = length - ENTRY_SIZE
      local time, count = unpack_bytes(ENTRY, live, length + 1)
      if count > left then last = pack(ENTRY, time, count - left) end
      left = left - math.min(left, count)
    end
    bytes = live:sub(1, length) .. last
    from, size, paged, expires = head, head + #bytes, false, 0
    if bytes == '' then drop_entries() end
  end
  used = used - (owed - left)
  pass_spent_entries()
end

local function window_refund()
  if newest > 0 and slot(charged_at) == slot(at) then
    local back = math.min(-amount, newest)
    newest, used = newest - back, used - back
  else
    search()
    if time_found then
      local back = math.min(-amount, count_found)
      count_found, used = count_found - back, used - back
      replace_entry()
      if place_found == head then pass_spent_entries() end
    end
  end
end
