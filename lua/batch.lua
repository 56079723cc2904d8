-- Applies a batch of steps at one instant. See core/counting/counters.ts, and server/store/script.ts for
-- the other end of the packed arguments and reply.
local PEEK, DRAW, SETTLE, JOINED = 1, 2, 3, 4
local EPSILON = 1e-9
-- Keeps an expiry within what Redis accepts, however deep a key is in debt.
local MAX_KEEP_MS = 3e12
local input = ARGV[1]

local clock, grace, limit_count, plain_count, step_count, position = unpack_bytes('<ddHHH', input)
if clock == 0 then
  local time = call('TIME')
  clock = time[1] * 1000 + time[2] / 1000
end

local function family(algorithm)
  return algorithm <= LEAKY_BUCKET and bucket or window
end

local limits = {}
for i = 1, limit_count do
  local algorithm, shadow, limit, per, capacity, warm_up
  algorithm, shadow, limit, per, capacity, warm_up, position = unpack_bytes('<BBdddd', input, position)
  limits[i] = {
    algorithm = algorithm, arithmetic = family(algorithm), shadow = shadow == 1,
    limit = limit, per = per, capacity = capacity, warm_up = warm_up,
  }
end

-- Every counter is read before any is written, so one in an unknown format stops the batch with nothing changed.
-- The keys of sliding logs come last.
local counters = plain_count > 0 and call('MGET', unpack(KEYS, 1, plain_count)) or {}
for i = 1, #KEYS do
  local key, partial = KEYS[i], i > plain_count
  counters[i] = load(key, partial and call('GETRANGE', key, 0, PAGE_SIZE - 1) or counters[i], partial, clock)
end

local function open(c, limit)
  local arithmetic = limit.arithmetic
  if c.algorithm ~= limit.algorithm then
    if c.algorithm and family(c.algorithm) ~= arithmetic then arithmetic.adopt(c) end
    c.algorithm = limit.algorithm
  end
  local now = clock > c.at and clock or c.at
  local cold = now - c.at >= limit.per + limit.warm_up
  arithmetic.advance(c, limit, now)
  if cold then c.since = now end
  c.limit, c.now = limit, now
  c.capacity = limit.warm_up == 0 and limit.capacity or limit.capacity * warmth(c, limit, now)
end

local function judge(c, limit, operation, cost, bound)
  if operation == SETTLE then return true, 0 end
  local used, wait = c.used + c.pending, 0
  if operation == DRAW then return true, max(0, min(cost, floor(c.capacity - used - bound + EPSILON))) end
  if limit.capacity == 0 or c.pending + cost > limit.capacity then return false, HUGE end
  local excess = used + cost - c.capacity
  if excess > EPSILON and c.used > 0 then
    return false, limit.arithmetic.time_to_free(c, limit, c.now, min(excess, c.used))
  end
  if limit.algorithm == LEAKY_BUCKET then
    wait = bucket.time_to_free(c, limit, c.now, used)
    if wait > bound then return false, wait - bound end
  end
  c.pending = c.pending + cost
  return true, wait
end

local function finish(c, limit, operation, cost, bound, fits, wait, passes)
  local arithmetic = limit.arithmetic
  local amount = passes and fits and operation ~= PEEK and (operation == DRAW and wait or cost) or 0
  if amount > 0 then
    arithmetic.charge(c, limit, c.now, amount)
  elseif amount < 0 then
    arithmetic.refund(c, limit, -amount, bound)
  end
  local used = c.used
  local reset = used > 0 and arithmetic.time_to_free(c, limit, c.now, used) or 0
  if amount ~= 0 then c.keep = limit.warm_up > 0 and max(reset, limit.per + limit.warm_up) or reset end
  c.pending = 0
  return pack('<Bddd', fits and 1 or 0, c.capacity - used + EPSILON, wait, reset)
end

local reply = { pack('<d', clock) }
-- The earlier steps of the request being judged.
local held, held_count, passes = {}, 0, true
for i = 1, step_count do
  local operation, limit_index, key_index, cost, bound
  operation, limit_index, key_index, cost, bound, position = unpack_bytes('<BHHdd', input, position)
  local c, limit, joined = counters[key_index], limits[limit_index], operation >= JOINED
  if joined then operation = operation - JOINED end
  if c.limit ~= limit then open(c, limit) end
  local fits, wait = judge(c, limit, operation, cost, bound)
  if not fits and not limit.shadow then passes = false end
  if joined then
    held_count = held_count + 1
    held[held_count] = { c, limit, operation, cost, bound, fits, wait }
  else
    for j = 1, held_count do
      local s = held[j]
      reply[i - held_count + j] = finish(s[1], s[2], s[3], s[4], s[5], s[6], s[7], passes)
    end
    reply[i + 1] = finish(c, limit, operation, cost, bound, fits, wait, passes)
    held_count, passes = 0, true
  end
end

-- Turning a number into an argument is slow, and few distinct expiries occur in one batch.
local as_text = {}
for i = 1, #KEYS do
  local c = counters[i]
  if c.keep then
    local keep = c.keep + (c.now - clock) + grace
    keep = keep < MAX_KEEP_MS and keep or MAX_KEEP_MS
    local seconds = (keep - keep % 1000) / 1000 + 1
    as_text[seconds] = as_text[seconds] or string.format('%d', seconds)
    save(c, as_text[seconds])
  end
end

return table.concat(reply)
