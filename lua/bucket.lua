-- Token and leaky buckets. See core/counting/bucket.ts.
local bucket = {}

function bucket.adopt(c)
  c.mark = c.at
  drop_entries(c)
end

function bucket.advance(c, limit, now)
  local pace = limit.warm_up == 0 and 1 or (warmth(c, limit, c.at) + warmth(c, limit, now)) / 2
  local used = c.used - ((now - c.at) * limit.limit * pace) / limit.per
  if used <= 0 then
    used = 0
    c.mark = now
  end
  c.used, c.at = used, now
end

function bucket.time_to_free(c, limit, now, tokens)
  if limit.limit == 0 then return limit.per end
  return (tokens * limit.per) / (limit.warm_up == 0 and limit.limit or limit.limit * warmth(c, limit, now))
end

function bucket.charge(c, _, _, cost)
  c.used = c.used + cost
end

function bucket.refund(c, _, tokens, charged_at)
  if charged_at >= c.mark then c.used = max(0, c.used - tokens) end
  if c.used == 0 then c.mark = c.at end
end
