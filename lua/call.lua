-- Reads the clock, and keeps the receipt of a numbered call. server/store/failover/numbered-calls.ts is the other end.

-- The clock and the receipt are each stored as a format byte and two numbers:
--   clock: Redis's time and the store's time, when it was last written
--   receipt: the first and last number in the latest unbroken series of one node's calls
-- `sequence` is this call's number, or 0 if it has none. `confirmed` is the last that the node has had an answer to.
local PAIR = '<Bdd'
local PAIR_SIZE = 17
local PAIR_LIFETIME = '86400'
local CLOCK_WRITE_MS = 100
-- Nodes call every second, so a longer gap may be a clock that was set forward again.
local LONGEST_GAP_MS = 2500
-- While the store's clock is ahead of Redis's, it runs this much slower, until the two meet.
local SLEW = 0.995

local stored = { values[key_count + 1], values[key_count + 2] }
if sequence > 0 and read_count < #keys then stored = call('MGET', keys[key_count + 1], keys[key_count + 2]) end
-- `lead` is how many seconds the store's clock is ahead of Redis's. It is added to each expiry, or keys would expire
-- early if Redis's clock were put right.
local new_clock, lead = false, 0
if clock == 0 then
  local time = call('TIME')
  time = time[1] * 1000 + time[2] / 1000
  clock = time
  local value = stored[1]
  if value and #value == PAIR_SIZE and byte(value) == FORMAT then
    -- The store's clock never steps back. If Redis's does, it goes on from where it was.
    local _, last_time, last_clock = unpack_bytes(PAIR, value)
    local gap = time - last_time
    local steady = gap >= 0 and gap < LONGEST_GAP_MS
    clock = math.max(time, last_clock + (steady and gap * SLEW or CLOCK_WRITE_MS))
    lead = math.ceil((clock - time) / 1000)
    if gap < 0 or gap >= CLOCK_WRITE_MS then new_clock = pack(PAIR, FORMAT, time, clock) end
  elseif not value then
    new_clock = pack(PAIR, FORMAT, time, clock)
  end
end

for i = 1, has_quotas and limit_count or 0 do
  -- The node's clock is so far off that it has sent the wrong periods. It sends the call again, by this clock.
  local calendar = limits[i][13]
  if calendar and (clock < calendar[1] or clock >= calendar[4]) then
    return redis.error_reply(string.format('WEIRCLOCK %.0f', clock))
  end
end

if sequence > 0 then
  if clock > not_after then return redis.error_reply('WEIRLATE the node has given this call up') end
  local receipt_key, first, last, _ = keys[key_count + 2], 0, 0
  if stored[2] and #stored[2] == PAIR_SIZE then _, first, last = unpack_bytes(PAIR, stored[2]) end
  if last < confirmed then return redis.error_reply('WEIRLOST calls that Redis had confirmed are missing') end
  -- A call that was redirected may come after a later one.
  local receipt = pack(PAIR, FORMAT, sequence > last + 1 and sequence or first, math.max(sequence, last))
  call('SETEX', receipt_key, PAIR_LIFETIME, receipt)
  if new_clock then call('SETEX', keys[key_count + 1], PAIR_LIFETIME, new_clock) end
  if step_count == 0 then
    -- A probe. It tries the commands that only some steps need, since an ACL may lack one.
    call('GETRANGE', receipt_key, '0', '0')
    call('STRLEN', receipt_key)
    call('APPEND', receipt_key, '')
    call('SETRANGE', receipt_key, '0', receipt)
    call('EXPIRE', receipt_key, PAIR_LIFETIME)
    return pack('<dddB', clock, first, last, stored[1] and 0 or 1)
  end
end
