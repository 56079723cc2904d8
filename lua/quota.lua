-- Calendar quotas, on the current counter. See core/limits/algorithms/quota.ts. The mark, in `newest`, is its `peak`.

-- The entries: the period's start and end, the usage of the one before, the schedule, and the limits of the two.
local PERIOD = '<dddddd'
local PERIOD_SIZE = 48
local SCHEDULES_A_KIND = 10000
local CLOCK_CHANGE_MS = 7200000

-- The current limit's period by the clock, and its schedule.
local wanted_start, wanted_end, wanted_schedule
-- Good only after `read_period`, since steps on other keys may have come between.
local period_start, period_end, previous, schedule, last_limit, previous_limit

local quota_time_to_free
if has_quotas then
  function quota_time_to_free()
    local _, ends_at = unpack_bytes('<dd', bytes, HEADER_SIZE + 1 - from)
    return ends_at - now
  end
end

local function keeps_anchor(own) return own > wanted_schedule and own - own % SCHEDULES_A_KIND == wanted_schedule end

local function read_period()
  period_start, period_end, previous, schedule, last_limit, previous_limit =
    unpack_bytes(PERIOD, bytes, HEADER_SIZE + 1 - from)
end

local function write_period()
  bytes = pack(PERIOD, period_start, period_end, previous, schedule, last_limit, previous_limit)
  from, head, size, paged, expires, oldest = HEADER_SIZE, HEADER_SIZE, HEADER_SIZE + PERIOD_SIZE, false, 0, period_start
end

local function quota_use()
  time_to_free, wanted_schedule = quota_time_to_free, limit[13][5]
end

local function quota_adopt()
  used = math.ceil(used)
end

local function quota_advance()
  -- Lua has no time zones, so the node sends the boundaries of three periods, and the clock picks one.
  local calendar = limit[13]
  local which = now < calendar[2] and 1 or now < calendar[3] and 2 or 3
  wanted_start, wanted_end = calendar[which], calendar[which + 1]
  if size == HEADER_SIZE then
    if at < wanted_start then used = 0 end
    period_start, period_end, previous, schedule, last_limit, previous_limit =
      wanted_start, wanted_end, 0, wanted_schedule, rate, rate
    write_period()
  else
    read_period()
    local running = now < period_end
    if period_end ~= wanted_end and not (running and (now < period_start or keeps_anchor(schedule))) then
      if running and math.max(at, period_start) >= wanted_start then
        period_start = wanted_start
      else
        previous, previous_limit = period_end >= wanted_start and used or 0, last_limit
        period_start, used, newest = running and wanted_start or math.max(wanted_start, period_end), 0, 0
      end
      period_end, schedule = wanted_end, wanted_schedule
      write_period()
    end
  end
end

local function add_in_period()
  if charged_at >= period_start then
    used = math.max(0, used + amount)
    if amount > 0 and charged_at > at then at = charged_at end
  elseif charged_at >= period_start - per - CLOCK_CHANGE_MS then
    previous = math.max(0, previous + amount)
    write_period()
  end
end

local function quota_charge()
  add_in_period()
end

local function quota_backdate()
  since = math.min(since, period_start)
  add_in_period()
end

local function quota_refund()
  if charged_at >= since or charged_at < period_start then add_in_period() end
end

local function quota_release()
  if -amount > used and charged_at >= period_start then since = now end
  add_in_period()
end

local function note_terms()
  local kept = keeps_anchor(schedule) and schedule or wanted_schedule
  if last_limit ~= rate or schedule ~= kept then
    last_limit, schedule = rate, kept
    write_period()
  end
end
