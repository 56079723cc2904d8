-- Token and leaky buckets, on the counter in hand. See core/counting/bucket.ts.
local bucket = {}

function bucket.adopt()
  mark = at
  drop_entries()
end

function bucket.advance()
  local pace = limit.warms and (warmth(at) + warmth(now)) / 2 or 1
  used, at = used - ((now - at) * limit.limit * pace) / limit.per, now
  if used <= 0 then used, mark = 0, now end
end

function bucket.time_to_free(tokens)
  local rate = limit.limit
  if rate == 0 then return limit.per end
  return (tokens * limit.per) / (limit.warms and rate * warmth(now) or rate)
end

function bucket.charge(cost)
  used = used + cost
end

function bucket.refund(tokens, charged_at)
  if charged_at >= mark then used = max(0, used - tokens) end
  if used == 0 then mark = at end
end
