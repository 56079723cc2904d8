-- One step, on the counter in hand. See core/limits/apply-steps.ts.
local PEEK = 1
local DRAW = 2
local BACKDATE = 4
local RAISE = 5
local EPSILON = 1e-9
local EPSILON_MS = 1e-3
local WAIT_PRECISION = 0.0078125

-- The rest of the limit in hand.
local limit, shadow, is_bucket, time_to_free
-- The step's verdict; what earlier steps of its request will take from the key; whether that request passes so far.
local fits, wait, pending, passes = true, 0, 0, true

local function use_limit()
  wanted, shadow, rate, per, full = limit[1], limit[2] == 1, limit[3], limit[4], limit[5]
  warm_up = limit[6] > 0 and limit[6]
  is_bucket = wanted <= LEAKY_BUCKET
  if not is_bucket then use_window() end
  time_to_free = is_bucket and bucket_time_to_free or window_time_to_free
end

-- Brings the counter up to the clock.
local function open()
  if algorithm ~= wanted then
    if algorithm and (algorithm <= LEAKY_BUCKET) ~= is_bucket then
      if is_bucket then bucket_adopt() else window_adopt() end
    end
    algorithm, expires = wanted, 0
  end
  now = clock > at and clock or at
  local idle = now - at
  if is_bucket then bucket_advance() else window_advance() end
  if used == 0 and idle >= per + (warm_up or 0) then since = now end
  capacity = warm_up and full * warmth(now) or full
end

local function wait_to_fit()
  local queue = wanted == LEAKY_BUCKET and (bound * rate) / per or math.huge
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
    if operation == DRAW then wait = math.max(0, math.min(cost, math.floor(capacity - taken - bound + EPSILON))) end
  elseif pending + cost > full or full == 0 then
    fits, wait = false, math.huge
  else
    fits = excess <= EPSILON or used == 0
    if fits and wanted == LEAKY_BUCKET then
      wait = time_to_free(taken)
      fits = wait <= bound + EPSILON_MS
    end
    if not fits then wait_to_fit() end
  end
end

-- Two numbers for each step; the clock; then three for each step that does not simply fit. They are packed
-- together at the end, since a string for each step would cost as much as its arithmetic.
local reply, place, reply_size = { 0, 0, 0 }, 0, 2 * step_count + 1
reply[reply_size] = clock

local function finish()
  amount = passes and fits and operation ~= PEEK and (operation == DRAW and wait or cost) or 0
  if operation == RAISE and passes then amount = math.max(0, cost - used) end
  if amount < 0 then
    charged_at = operation >= BACKDATE and math.huge or bound
    if charged_at >= since then
      if is_bucket then bucket_refund() else window_refund() end
    end
  elseif amount > 0 and operation >= BACKDATE then
    charged_at = now - bound
    local used_before = used
    if is_bucket then bucket_backdate() else window_backdate() end
    if used > used_before then
      since = math.min(since, now - bound)
      if warm_up then capacity = full * warmth(now) end
    end
  elseif amount > 0 then
    charged_at = now
    if is_bucket then bucket_charge() else window_charge() end
  end
  local reset = used > 0 and time_to_free(used) or 0
  if amount ~= 0 then
    within_burst = is_bucket and used <= full + EPSILON
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset)
  elseif used > 0 and not keep_until and now + reset > expires * 1000 then
    -- The rule may have slowed since the expiry was set. `expires` is 0 if its algorithm has changed, so the stored one
    -- decides: later charges count on the key to last that long.
    local _, _, stored = unpack_bytes(AFTER_FORMAT, values[index])
    if now + reset > stored * 1000 then
      call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, MAX_KEEP_MS) / 1000 + 2 + lead))
    end
  end
  place = place + 2
  reply[place - 1] = capacity - used + EPSILON
  reply[place] = reset
  if wait ~= 0 or not fits then
    reply_size = reply_size + 3
    reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, fits and 1 or 0, wait
  end
end
