-- Token and leaky buckets, on the current counter. See core/limits/algorithms/bucket.ts.
local function pace(start, stop)
  local first = warmth(start)
  if first == 1 or stop == start then return first end
  local warming = math.min(1, (since + warm_up - start) / (stop - start))
  return (warming * (first + warmth(stop))) / 2 + (1 - warming)
end

local function bucket_adopt()
  full_at = at
end

local function bucket_advance()
  if within_burst and used > full and full > 0 then used = full end
  local drained = (now - at) * rate
  if warm_up then drained = drained * pace(at, now) end
  used = used - drained / per
  at = now
  if used <= 0 then used, full_at = 0, now end
end

local function bucket_time_to_free(tokens, later)
  if rate == 0 then return per end
  return (tokens * per) / (warm_up and rate * pace(now, later or now) or rate)
end

local function bucket_use()
  time_to_free = bucket_time_to_free
end

local function bucket_charge()
  used = used + amount
end

local function bucket_backdate()
  local left = amount - (math.max(0, full_at - charged_at) * rate) / per
  if left > 0 and used < full then
    if used == 0 then full_at = charged_at end
    used = math.min(full, used + left)
  end
end

local function bucket_release()
  used = math.max(0, used + amount)
  if used == 0 then full_at = at end
end

local function bucket_refund()
  if charged_at >= full_at then used = math.max(0, used + amount) end
  if used == 0 then full_at = at end
end
