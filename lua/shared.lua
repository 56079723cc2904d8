-- Steps that share their key or their request with others, so that a counter may have to wait its turn.

-- When the batch next names a step's key: not again, in the next step, or else later.
local NEVER = 0
local NEXT = 1

-- The rest of the step in hand: whether the next is of the same request, and when its key is next named.
local joined, next_use
-- The place in KEYS of the counter in hand, and the limit that it was opened under.
local in_hand, opened_under = false, false
local aside = {}
-- `unpack` may otherwise stop at a nil.
local ASIDE_SIZE = 19
-- The steps of the request so far. It is judged whole before any of it is charged.
local held, held_count = {}, 0

local function set_aside()
  aside[in_hand] = {
    key, algorithm, head, expires, used, at, mark, since, within_burst, oldest, bytes, from, size, paged,
    now, capacity, keep_until, opened_under, pending,
  }
  in_hand = false
end

local function take_up()
  if index ~= in_hand then
    if in_hand then set_aside() end
    in_hand = index
    if aside[index] then
      key, algorithm, head, expires, used, at, mark, since, within_burst, oldest, bytes, from, size, paged,
      now, capacity, keep_until, opened_under, pending = unpack(aside[index], 1, ASIDE_SIZE)
    else
      load()
      opened_under, pending = false, 0
    end
  end
  if opened_under ~= limit then
    if opened_under then
      -- The rule has changed. What the old one made of the counter stands only if it charged it.
      if keep_until then save() end
      local page = call('GETRANGE', key, '0', FIRST_PAGE_END)
      values[index] = page ~= '' and page
      load()
    end
    open()
    opened_under = limit
  end
end

local function finish_shared()
  finish()
  pending = 0
  if next_use == NEVER then
    if keep_until then save() end
    in_hand = false
  end
end

local function hold()
  if (fits or not shadow) and operation < DRAW then pending = pending + cost end
  if not fits and not shadow then passes = false end
  held_count = held_count + 1
  held[held_count] = { index, limit, operation, cost, bound, next_use, fits, wait }
end

local function finish_held()
  for i = 1, held_count do
    index, limit, operation, cost, bound, next_use, fits, wait = unpack(held[i])
    use_limit()
    take_up()
    finish_shared()
  end
  held_count, passes = 0, true
end

local function apply_shared()
  take_up()
  judge()
  if joined then
    hold()
  else
    if held_count == 0 then
      finish_shared()
    else
      hold()
      finish_held()
    end
    if in_hand and next_use ~= NEXT then set_aside() end
  end
end
