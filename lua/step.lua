-- One step, on the current counter. See draft.ts, judge.ts and commit.ts in core/limits.
-- scripts/lua/build.ts writes the `arithmetic_` functions: each calls its namesake in bucket.lua, window.lua or quota.lua.
local CHARGE = 0
local PEEK = 1
local DRAW = 2
local SETTLE = 3
local BACKDATE = 4
local RAISE = 5
local EPSILON = 1e-9
local EPSILON_MS = 1e-3
local WAIT_PRECISION = 0.0078125

-- The rest of the current limit.
local shadow, is_bucket, is_quota, paces, postdate, varies, notifies
-- The step's verdict: whether it fits, its wait in ms, and the tokens that a DRAW takes.
local fits, wait, drawn = true, 0, 0
-- The tokens that earlier steps of its request will take from the key, and whether that request passes so far.
local pending, passes = 0, true

local function use_limit()
  wanted, shadow, rate, per, full = limit[1], limit[2] == 1, limit[3], limit[4], limit[5]
  warm_up, paces, postdate = limit[6] > 0 and limit[6], limit[8] == 1, limit[10]
  arithmetic, is_bucket = arithmetic_by_algorithm[wanted], bucket_by_algorithm[wanted]
  is_quota, varies, notifies = wanted == CALENDAR, limit[11] % 2 == 1, limit[11] >= 2
  arithmetic_use()
end

-- Brings the counter up to the clock.
local function open()
  now = clock
  if at > clock then
    if is_bucket and bucket_by_algorithm[algorithm] or at > clock + LEASE_LIFETIME_MS then now = at end
    if is_bucket then at = now end
  end
  if algorithm ~= wanted then
    if algorithm and arithmetic_by_algorithm[algorithm] ~= arithmetic then
      full_at, newest = 0, 0
      drop_entries()
      arithmetic_adopt()
    end
    algorithm, expires = wanted, 0
  end
  local idle = now - at
  arithmetic_advance()
  if used == 0 and idle >= per + (warm_up or 0) then since = now end
  capacity = warm_up and full * warmth(now) or full
end

local function wait_to_fit()
  local max_delay = argument
  local queue = paces and (max_delay * rate) / per or math.huge
  local early, middle = 0, 0
  repeat
    local later = now + middle
    local part = warm_up and warmth(later) or 1
    local lacking = used + pending - math.min(full * part - cost, queue * part)
    local needed = lacking > 0 and time_to_free(math.min(lacking, used), later) or 0
    if middle == 0 then wait = needed elseif needed <= middle then wait = middle else early = middle end
    middle = (early + wait) / 2
  until capacity >= full or wait - early <= math.max(1, wait * WAIT_PRECISION)
end

local function judge()
  local taken = used + pending
  local excess = taken + cost - capacity
  fits, wait = true, 0
  if operation >= DRAW then
    local reserve = argument
    if operation == DRAW then drawn = math.max(0, math.min(cost, math.floor(capacity - taken - reserve + EPSILON))) end
  elseif pending + cost > full or full == 0 then
    fits, wait = false, math.huge
  else
    fits = excess <= EPSILON or used == 0
    if fits and paces then
      local max_delay = argument
      wait = time_to_free(taken)
      fits = wait <= max_delay + EPSILON_MS
    end
    if not fits then wait_to_fit() end
  end
end

-- The reply: for each step the tokens remaining and the time to reset; then the clock; then, for each step that is
-- unusual, notes of three numbers: its index, the note's kind and a value. The numbers are packed together at the end,
-- since a string for each step would cost as much as its arithmetic.
-- Kinds 0 and 1 say whether it fits, with its wait or the tokens of a DRAW. The others:
local WARMING = 2
local PEAK_BEFORE = 3
local reply, place, reply_size = { 0, 0, 0 }, 0, 2 * step_count + 1
reply[reply_size] = clock

local note_kind, note_value

local function note()
  reply_size = reply_size + 3
  reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value
end

local function commit()
  local told = false
  place = place + 2
  if is_quota then read_period() end
  amount = passes and fits and operation ~= PEEK and (operation == DRAW and drawn or cost) or 0
  if operation == RAISE and passes then
    amount = is_quota and now - argument < period_start and 0 or math.max(0, cost - used)
  end
  if amount ~= 0 then searched_key = false end
  if amount < 0 then
    charged_at = operation >= BACKDATE and now - argument or argument
    if operation >= BACKDATE then
      arithmetic_release()
    elseif charged_at >= since or is_quota then
      arithmetic_refund()
    end
  elseif amount > 0 then
    local past, used_before = operation >= BACKDATE, used
    charged_at = past and now - argument or operation == DRAW and now + postdate or now
    if is_quota and operation == SETTLE and argument > 0 and argument < now then charged_at = argument end
    if past or charged_at < at then
      arithmetic_backdate()
    else
      arithmetic_charge()
    end
    if past and used > used_before then
      since = math.min(since, now - argument)
      if warm_up then capacity = full * warmth(now) end
    end
  end
  if is_quota then
    if amount > 0 and operation == CHARGE then note_terms() end
    if notifies and rate > 0 and used / rate > newest then
      note_kind, note_value = PEAK_BEFORE, newest
      note()
      if operation == CHARGE or operation == RAISE then newest, told = used / rate, true end
    end
  end
  local reset = used > 0 and time_to_free(used) or 0
  if amount ~= 0 or told then
    within_burst = is_bucket and not varies and used <= full + EPSILON
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset)
    if is_quota then keep_until = period_end + per + CLOCK_CHANGE_MS + grace end
  elseif used > 0 and not keep_until and now + reset > expires * 1000 then
    -- The usage outlasts the key's expiry, as when its rule has been slowed. `open` may have zeroed `expires`, so the
    -- stored one is read again. The expiry must never be shortened: later charges rely on the stored one.
    local _, _, stored_expiry = unpack_bytes(AFTER_FORMAT, values[index])
    if now + reset > stored_expiry * 1000 then
      call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, MAX_KEEP_MS) / 1000 + 2 + lead))
    end
  end
  reply[place - 1] = capacity - used + EPSILON
  reply[place] = reset
  if wait ~= 0 or not fits or operation == DRAW then
    note_kind, note_value = fits and 1 or 0, operation == DRAW and drawn or wait
    note()
  end
  if capacity < full then
    note_kind, note_value = WARMING, capacity + EPSILON
    note()
  end
end
