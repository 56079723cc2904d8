-- Applies a batch of steps at one instant. See core/counting/counters.ts, and server/store/packing.ts for
-- the other end of the packed arguments and reply.
local PEEK, DRAW, SETTLE = 1, 2, 3
-- Added to a step's operation: the next step is of the same request; no later step names this key.
local JOINED, LAST_USE = 4, 8
local EPSILON = 1e-9
local input = ARGV[1]

local clock, grace, limit_count, plain_count, step_count, position = unpack_bytes('<ddHHH', input)
if clock == 0 then
  local time = call('TIME')
  clock = time[1] * 1000 + time[2] / 1000
end

local function family(number)
  return number <= LEAKY_BUCKET and bucket or window
end

local limits = {}
for i = 1, limit_count do
  local number, shadow, rate, per, full, warm_up
  number, shadow, rate, per, full, warm_up, position = unpack_bytes('<BBdddd', input, position)
  limits[i] = {
    algorithm = number, arithmetic = family(number), shadow = shadow == 1,
    limit = rate, per = per, capacity = full, warms = warm_up > 0, warm_up = warm_up,
  }
end

-- Every counter is read before any is written, so one in an unknown format stops the batch with nothing
-- changed. The keys of sliding logs come last.
local values = plain_count > 0 and call('MGET', unpack(keys, 1, plain_count)) or {}
for i = plain_count + 1, #keys do
  local page = call('GETRANGE', keys[i], 0, PAGE_SIZE - 1)
  values[i] = page ~= '' and page
end
local byte = string.byte
for i = 1, #keys do
  local value = values[i]
  if value and byte(value) ~= FORMAT then
    return redis.error_reply('WEIRFORMAT a counter is stored in format ' .. (byte(value) or 0) ..
      '; this node reads format ' .. FORMAT)
  end
end

local aside, in_hand, arithmetic = {}, false, nil

local function open(index, wanted)
  if index ~= in_hand then
    if in_hand then aside[in_hand] = set_aside() end
    in_hand = index
    if aside[index] then take_up(aside[index]) else load(keys[index], values[index], index > plain_count, clock) end
  end
  arithmetic = wanted.arithmetic
  if limit == wanted then return end
  limit = wanted
  if algorithm ~= wanted.algorithm then
    if algorithm and family(algorithm) ~= arithmetic then arithmetic.adopt() end
    algorithm = wanted.algorithm
  end
  now = clock > at and clock or at
  local cold = now - at >= wanted.per + wanted.warm_up
  arithmetic.advance()
  if cold then since = now end
  capacity = wanted.warms and wanted.capacity * warmth(now) or wanted.capacity
end

local function judge(operation, cost, bound)
  if operation >= DRAW then
    return true, operation == SETTLE and 0 or max(0, min(cost, floor(capacity - (used + pending) - bound + EPSILON)))
  end
  local full, taken, wait = limit.capacity, used + pending, 0
  if full == 0 or pending + cost > full then return false, HUGE end
  local excess = taken + cost - capacity
  if excess > EPSILON and used > 0 then return false, arithmetic.time_to_free(excess < used and excess or used) end
  if algorithm == LEAKY_BUCKET then
    wait = bucket.time_to_free(taken)
    if wait > bound then return false, wait - bound end
  end
  pending = pending + cost
  return true, wait
end

local function finish(operation, cost, bound, last_use, fits, wait, passes)
  local amount = passes and fits and operation ~= PEEK and (operation == DRAW and wait or cost) or 0
  if amount > 0 then arithmetic.charge(amount) elseif amount < 0 then arithmetic.refund(-amount, bound) end
  local reset = used > 0 and arithmetic.time_to_free(used) or 0
  if amount ~= 0 then
    keep_until = now + grace + (limit.warms and max(reset, limit.per + limit.warm_up) or reset)
  elseif not fits and used > 0 and not keep_until and now + reset > expires * 1000 then
    -- The rule has slowed since the expiry was set.
    call('EXPIRE', key, string.format('%d', min(now + grace + reset - clock, MAX_KEEP_MS) / 1000 + 2))
  end
  pending = 0
  if last_use then
    if keep_until then save(clock) end
    in_hand = false
  end
  return pack('<Bddd', fits and 1 or 0, capacity - used + EPSILON, wait, reset)
end

local reply = {}
local held, held_count, passes = {}, 0, true
for i = 1, step_count do
  local code, limit_index, index, cost, bound
  code, limit_index, index, cost, bound, position = unpack_bytes('<BHHdd', input, position)
  local operation, joined, last_use = code % JOINED, code % LAST_USE >= JOINED, code >= LAST_USE
  open(index, limits[limit_index])
  local fits, wait = judge(operation, cost, bound)
  if not fits and not limit.shadow then passes = false end
  if joined or held_count > 0 then
    -- A request of several steps is judged whole before any of it is charged.
    held_count = held_count + 1
    held[held_count] = { index, limit, operation, cost, bound, last_use, fits, wait }
    if not joined then
      for j = 1, held_count do
        local s = held[j]
        open(s[1], s[2])
        reply[i - held_count + j] = finish(s[3], s[4], s[5], s[6], s[7], s[8], passes)
      end
      held_count, passes = 0, true
    end
  else
    reply[i] = finish(operation, cost, bound, last_use, fits, wait, passes)
    passes = true
  end
end

reply[step_count + 1] = pack('<d', clock)
return table.concat(reply)
