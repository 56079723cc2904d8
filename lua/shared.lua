-- Steps that share their key or their request with others, where a counter cannot simply be loaded, changed and saved.
-- It stays in the variables while steps name it, waits in `parked` while they name others, and is saved after its last.

-- When the batch next names a step's key: not again, in the next step, or else later.
local NEVER = 0
local NEXT = 1

-- The rest of the current step: whether the next is of the same request, and when its key is next named.
local joined, next_use
-- The place in KEYS of the current counter, and the limit that it was opened under.
local current, opened_under = false, false
local parked = {}
-- The number of values that `park` keeps. Without it, `unpack` may stop at a nil.
local PARKED_SIZE = 20
-- The steps of the request so far. It is judged whole before any of it is charged.
local held, held_count = {}, 0

local function park()
  parked[current] = {
    key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged,
    now, capacity, keep_until, opened_under, pending,
  }
  current = false
end

local function switch_counter()
  if index ~= current then
    if current then park() end
    current = index
    if parked[index] then
      key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged,
      now, capacity, keep_until, opened_under, pending = unpack(parked[index], 1, PARKED_SIZE)
    else
      load()
      opened_under, pending = false, 0
    end
  end
  if opened_under ~= limit then
    if opened_under then
      -- The rule has changed. The counter is saved if the old rule charged it, and is read afresh for the new one.
      if keep_until then save() end
      local page = call('GETRANGE', key, '0', FIRST_PAGE_END)
      values[index] = page ~= '' and page
      load()
    end
    open()
    opened_under = limit
  end
end

local function commit_shared()
  commit()
  pending = 0
  if next_use == NEVER then
    if keep_until then save() end
    current = false
  end
end

local function hold()
  if (fits or not shadow) and operation < DRAW then pending = pending + cost end
  if not fits and not shadow then passes = false end
  held_count = held_count + 1
  held[held_count] = { index, limit, operation, cost, argument, next_use, fits, wait, drawn }
end

local function commit_held()
  for i = 1, held_count do
    index, limit, operation, cost, argument, next_use, fits, wait, drawn = unpack(held[i])
    use_limit()
    switch_counter()
    commit_shared()
  end
  held_count, passes = 0, true
end

local function apply_shared()
  switch_counter()
  judge()
  if joined then
    hold()
  else
    if held_count == 0 then
      commit_shared()
    else
      hold()
      commit_held()
    end
    if current and next_use ~= NEXT then park() end
  end
end
