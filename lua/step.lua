-- One step, on the counter in hand. See core/counting/counters.ts.
local PEEK = 1
local DRAW = 2
local SETTLE = 3
local EPSILON = 1e-9

-- The rest of the limit in hand.
local wanted, shadow, arithmetic

local function use(limit)
  wanted, shadow, rate, per, full = limit[1], limit[2] == 1, limit[3], limit[4], limit[5]
  warm_up = limit[6] > 0 and limit[6]
  arithmetic = wanted <= LEAKY_BUCKET and bucket or window
end

-- Brings the counter up to the clock.
local function open()
  if algorithm ~= wanted then
    if algorithm and (algorithm <= LEAKY_BUCKET) ~= (wanted <= LEAKY_BUCKET) then arithmetic.adopt() end
    algorithm = wanted
  end
  local last = at
  local time = clock > last and clock or last
  now = time
  arithmetic.advance()
  if time - last >= per + (warm_up or 0) then since = time end
  capacity = warm_up and full * warmth(time) or full
end

-- `pending` is what earlier steps of the request will take from this key.
local function judge(operation, cost, bound, pending)
  local taken = used + pending
  if operation >= DRAW then
    if operation == SETTLE then return true, 0 end
    return true, math.max(0, math.min(cost, math.floor(capacity - taken - bound + EPSILON)))
  end
  if pending + cost > full or full == 0 then return false, math.huge end
  local excess = taken + cost - capacity
  if excess > EPSILON and used > 0 then return false, arithmetic.time_to_free(excess < used and excess or used) end
  if wanted ~= LEAKY_BUCKET then return true, 0 end
  local wait = arithmetic.time_to_free(taken)
  if wait > bound then return false, wait - bound end
  return true, wait
end

-- Two numbers for each step; the clock; then three for each step that does not simply fit. They are packed
-- together at the end, since a string for each step would cost as much as its arithmetic.
local reply, place, reply_size = { 0, 0, 0 }, 0, 2 * step_count + 1
reply[reply_size] = clock

local function finish(operation, cost, bound, passes, fits, wait)
  local amount = passes and fits and operation ~= PEEK and (operation == DRAW and wait or cost) or 0
  if amount > 0 then arithmetic.charge(amount) elseif amount < 0 then arithmetic.refund(-amount, bound) end
  local level = used
  local reset = level > 0 and arithmetic.time_to_free(level) or 0
  if amount ~= 0 then
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset)
  elseif not fits and level > 0 and not keep_until and now + reset > expires * 1000 then
    -- The rule has slowed since the expiry was set.
    call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, MAX_KEEP_MS) / 1000 + 2))
  end
  local numbers, last = reply, place + 2
  place = last
  numbers[last - 1] = capacity - level + EPSILON
  numbers[last] = reset
  if wait ~= 0 or not fits then
    reply_size = reply_size + 3
    numbers[reply_size - 2], numbers[reply_size - 1], numbers[reply_size] = last / 2 - 1, fits and 1 or 0, wait
  end
end
