-- Token and leaky buckets, on the counter in hand. See core/counting/bucket.ts.
bucket = bucket and {
  adopt = function()
    mark = at
    drop_entries()
  end,

  advance = function()
    local drained = (now - at) * rate
    if warm_up then drained = drained * ((warmth(at) + warmth(now)) / 2) end
    local left = used - drained / per
    at = now
    if left > 0 then used = left else used, mark = 0, now end
  end,

  time_to_free = function(tokens)
    if rate == 0 then return per end
    return (tokens * per) / (warm_up and rate * warmth(now) or rate)
  end,

  charge = function(cost)
    used = used + cost
  end,

  refund = function(tokens, charged_at)
    if charged_at >= mark then used = math.max(0, used - tokens) end
    if used == 0 then mark = at end
  end,
}
