-- Steps that share their key or their request with others, so that a counter may have to wait its turn.

-- When the batch next names a step's key: not again, in the next step, or else later.
local NEVER = 0
local NEXT = 1

local apply_shared

if has_shared == 1 then
  -- The place in KEYS of the counter in hand; the limit that it was opened under; what the request will take from it.
  local in_hand, opened_under, pending = false, false, 0
  local aside = {}
  -- The steps of the request so far. It is judged whole before any of it is charged.
  local held, held_count, passes = {}, 0, true

  local function set_aside()
    aside[in_hand] = {
      key, algorithm, head, expires, used, at, mark, since, bytes, tail, from, size, paged,
      now, capacity, keep_until, opened_under, pending,
    }
    in_hand = false
  end

  local function take_up(index, limit)
    if index ~= in_hand then
      if in_hand then set_aside() end
      in_hand = index
      if aside[index] then
        key, algorithm, head, expires, used, at, mark, since, bytes, tail, from, size, paged,
        now, capacity, keep_until, opened_under, pending = unpack(aside[index])
      else
        load(index)
        opened_under, pending = false, 0
      end
    end
    if opened_under ~= limit then open() end
    opened_under = limit
  end

  local function put_down(next_use)
    pending = 0
    if next_use ~= NEVER then return end
    if keep_until then save() end
    in_hand = false
  end

  local function hold(index, limit, operation, cost, bound, next_use, fits, wait)
    if fits and operation < DRAW then pending = pending + cost end
    if not fits and not shadow then passes = false end
    held_count = held_count + 1
    held[held_count] = { index, limit, operation, cost, bound, next_use, fits, wait }
  end

  local function finish_held()
    for i = 1, held_count do
      local s = held[i]
      use(s[2])
      take_up(s[1], s[2])
      finish(s[3], s[4], s[5], passes, s[7], s[8])
      put_down(s[6])
    end
    held_count, passes = 0, true
  end

  function apply_shared(index, limit, operation, cost, bound, joined, next_use)
    take_up(index, limit)
    if joined or held_count > 0 then
      hold(index, limit, operation, cost, bound, next_use, judge(operation, cost, bound, pending))
      if joined then return end
      finish_held()
    else
      finish(operation, cost, bound, true, judge(operation, cost, bound, 0))
      put_down(next_use)
    end
    if in_hand and next_use ~= NEXT then set_aside() end
  end
end
