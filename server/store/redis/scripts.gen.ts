// Generated from lua/ by `npm run build`. Do not edit.

export const BATCH_SCRIPT: string = `local arithmetic_by_algorithm = { [0] = 0, [1] = 0, [2] = 1, [3] = 1, [4] = 1, [5] = 2 } -- scripts/lua/build.ts(tables):2
local bucket_by_algorithm = { [0] = true, [1] = true } -- scripts/lua/build.ts(tables):3
local call, pack, unpack_bytes, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1] -- lua/input.lua:15
local clock, grace, sequence, confirmed, not_after, limit_count, plain_count, step_count, position = -- lua/input.lua:19
  unpack_bytes('<dddddHHH', input) -- lua/input.lua:20
local key_count = sequence > 0 and #keys - 2 or #keys -- lua/input.lua:22
local limits, has_windows, has_quotas = {}, false, false -- lua/input.lua:24
for i = 1, limit_count do -- lua/input.lua:25
  local fields = { unpack_bytes('<BBdddddBBdB', input, position) } -- lua/input.lua:27
  limits[i], position = fields, fields[12] -- lua/input.lua:28
  if fields[1] == 5 then -- lua/input.lua:29
    fields[13] = { unpack_bytes('<ddddd', input, position) } -- lua/input.lua:31
    position, has_quotas = fields[13][6], true -- lua/input.lua:32
  elseif not bucket_by_algorithm[fields[1]] then -- lua/input.lua:33
    has_windows = true -- lua/input.lua:34
  end -- lua/input.lua:35
end -- lua/input.lua:36
local read_count = plain_count == key_count and #keys or plain_count -- lua/input.lua:40
local values = read_count > 0 and call('MGET', unpack(keys, 1, read_count)) or {} -- lua/input.lua:41
for i = plain_count + 1, key_count do -- lua/input.lua:42
  local page = redis.pcall('GETRANGE', keys[i], '0', '175') -- lua/input.lua:44
  values[i] = page ~= '' and page -- lua/input.lua:45
end -- lua/input.lua:46
local byte, unreadable = string.byte, false -- lua/input.lua:50
for i = 1, key_count do -- lua/input.lua:51
  local value = values[i] -- lua/input.lua:52
  if value then -- lua/input.lua:53
    local length = #value -- lua/input.lua:55
    if length < 42 or length % 16 ~= 10 and length ~= 176 or byte(value) ~= 1 then -- lua/input.lua:56
      unreadable = (unreadable or 'WEIRFORMAT') .. ' ' .. i .. ':' .. (length > 0 and byte(value) or 0) -- lua/input.lua:57
    end -- lua/input.lua:58
  end -- lua/input.lua:59
end -- lua/input.lua:60
if unreadable then return redis.error_reply(unreadable) end -- lua/input.lua:61
local stored = { values[key_count + 1], values[key_count + 2] } -- lua/call.lua:16
if sequence > 0 and read_count < #keys then stored = call('MGET', keys[key_count + 1], keys[key_count + 2]) end -- lua/call.lua:17
local new_clock, lead = false, 0 -- lua/call.lua:20
if clock == 0 then -- lua/call.lua:21
  local time = call('TIME') -- lua/call.lua:22
  time = time[1] * 1000 + time[2] / 1000 -- lua/call.lua:23
  clock = time -- lua/call.lua:24
  local value = stored[1] -- lua/call.lua:25
  if value and #value == 17 and byte(value) == 1 then -- lua/call.lua:26
    local _, last_time, last_clock = unpack_bytes('<Bdd', value) -- lua/call.lua:28
    local gap = time - last_time -- lua/call.lua:29
    local steady = gap >= 0 and gap < 2500 -- lua/call.lua:30
    clock = math.max(time, last_clock + (steady and gap * 0.995 or 100)) -- lua/call.lua:31
    lead = math.ceil((clock - time) / 1000) -- lua/call.lua:32
    if gap < 0 or gap >= 100 then new_clock = pack('<Bdd', 1, time, clock) end -- lua/call.lua:33
  elseif not value then -- lua/call.lua:34
    new_clock = pack('<Bdd', 1, time, clock) -- lua/call.lua:35
  end -- lua/call.lua:36
end -- lua/call.lua:37
for i = 1, has_quotas and limit_count or 0 do -- lua/call.lua:39
  local calendar = limits[i][13] -- lua/call.lua:41
  if calendar and (clock < calendar[1] or clock >= calendar[4]) then -- lua/call.lua:42
    return redis.error_reply(string.format('WEIRCLOCK %.0f', clock)) -- lua/call.lua:43
  end -- lua/call.lua:44
end -- lua/call.lua:45
if sequence > 0 then -- lua/call.lua:47
  if clock > not_after then return redis.error_reply('WEIRLATE the node has given this call up') end -- lua/call.lua:48
  local receipt_key, first, last, _ = keys[key_count + 2], 0, 0 -- lua/call.lua:49
  if stored[2] and #stored[2] == 17 then _, first, last = unpack_bytes('<Bdd', stored[2]) end -- lua/call.lua:50
  if last < confirmed then return redis.error_reply('WEIRLOST calls that Redis had confirmed are missing') end -- lua/call.lua:51
  local receipt = pack('<Bdd', 1, sequence > last + 1 and sequence or first, math.max(sequence, last)) -- lua/call.lua:53
  call('SETEX', receipt_key, '86400', receipt) -- lua/call.lua:54
  if new_clock then call('SETEX', keys[key_count + 1], '86400', new_clock) end -- lua/call.lua:55
  if step_count == 0 then -- lua/call.lua:56
    call('GETRANGE', receipt_key, '0', '0') -- lua/call.lua:58
    call('STRLEN', receipt_key) -- lua/call.lua:59
    call('APPEND', receipt_key, '') -- lua/call.lua:60
    call('SETRANGE', receipt_key, '0', receipt) -- lua/call.lua:61
    call('EXPIRE', receipt_key, '86400') -- lua/call.lua:62
    return pack('<dddB', clock, first, last, stored[1] and 0 or 1) -- lua/call.lua:63
  end -- lua/call.lua:64
end -- lua/call.lua:65
local index, operation, cost, argument -- lua/counter.lua:28
local amount, charged_at -- lua/counter.lua:30
local wanted, rate, per, full, warm_up -- lua/counter.lua:32
local limit, arithmetic, time_to_free -- lua/counter.lua:34
local key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest -- lua/counter.lua:36
local bytes, from, size, paged -- lua/counter.lua:38
local now, capacity, keep_until -- lua/counter.lua:40
local texts = {} -- lua/counter.lua:70
local function as_text(number) -- lua/counter.lua:71
  local text = string.format('%d', number) -- lua/counter.lua:72
  texts[number] = text -- lua/counter.lua:73
  return text -- lua/counter.lua:74
end -- lua/counter.lua:75
local lifetime -- lua/counter.lua:78
local function pace(start, stop) -- lua/bucket.lua:2
  local first = (math.min(1, (1 + (2 * (start - since)) / warm_up) / 3)) -- lua/bucket.lua:3
  if first == 1 or stop == start then return first end -- lua/bucket.lua:4
  local warming = math.min(1, (since + warm_up - start) / (stop - start)) -- lua/bucket.lua:5
  return (warming * (first + (math.min(1, (1 + (2 * (stop - since)) / warm_up) / 3)))) / 2 + (1 - warming) -- lua/bucket.lua:6
end -- lua/bucket.lua:7
local function bucket_time_to_free(tokens, later) -- lua/bucket.lua:22
  if rate == 0 then return per end -- lua/bucket.lua:23
  return (tokens * per) / (warm_up and rate * pace(now, later or now) or rate) -- lua/bucket.lua:24
end -- lua/bucket.lua:25
local aligned, slot_ms -- lua/window.lua:12
local read, window_time_to_free -- lua/window.lua:18
local searched_key, searched_head, searched_tokens, searched_to = false, 0, 0, 0 -- lua/window.lua:21
if has_windows then -- lua/window.lua:23
  function read(format, offset, length) -- lua/window.lua:25
    local stop = from + #bytes -- lua/window.lua:26
    if offset < from or offset + length > stop then -- lua/window.lua:27
      if offset + length > size then return end -- lua/window.lua:28
      local span = 48 -- lua/window.lua:29
      if from > 0 and offset >= from and offset <= stop then span = math.min(4 * #bytes, 4096) end -- lua/window.lua:30
      if span < length then span = length end -- lua/window.lua:31
      local last = offset + span - 1 -- lua/window.lua:32
      bytes, from = call('GETRANGE', key, texts[offset] or as_text(offset), texts[last] or as_text(last)), offset -- lua/window.lua:33
      if #bytes < span then size = offset + #bytes end -- lua/window.lua:34
      if #bytes < length then return end -- lua/window.lua:35
    end -- lua/window.lua:36
    return unpack_bytes(format, bytes, offset - from + 1) -- lua/window.lua:37
  end -- lua/window.lua:38
  function window_time_to_free(tokens) -- lua/window.lua:40
    if tokens <= used - newest then -- lua/window.lua:41
      local freed, start = 0, head -- lua/window.lua:42
      if key == searched_key and head == searched_head and tokens > searched_tokens then -- lua/window.lua:43
        freed, start = searched_tokens, searched_to -- lua/window.lua:44
      end -- lua/window.lua:45
      while tokens - freed > 8 do -- lua/window.lua:46
        local _, a, _, b, _, c, _, d, _, e, _, f, _, g, _, h = read('<dddddddddddddddd', start, 128) -- lua/window.lua:47
        local after = a and freed + a + b + c + d + e + f + g + h -- lua/window.lua:48
        if not after or after >= tokens then break end -- lua/window.lua:49
        freed, start = after, start + 128 -- lua/window.lua:50
      end -- lua/window.lua:51
      if freed > 0 then searched_key, searched_head, searched_tokens, searched_to = key, head, freed, start end -- lua/window.lua:52
      for offset = start, size, 16 do -- lua/window.lua:53
        local time, count = read('<dd', offset, 16) -- lua/window.lua:54
        if not time then break end -- lua/window.lua:55
        freed = freed + count -- lua/window.lua:56
        if freed >= tokens then return (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) - now end -- lua/window.lua:57
      end -- lua/window.lua:58
    end -- lua/window.lua:59
    local left = (aligned and ((slot_ms and at / slot_ms - at / slot_ms % 1 or at) + 1) * per or at + per) - now -- lua/window.lua:60
    return left > 0 and left or 0 -- lua/window.lua:61
  end -- lua/window.lua:62
end -- lua/window.lua:63
local place_found, time_found, count_found -- lua/window.lua:108
local wanted_start, wanted_end, wanted_schedule -- lua/quota.lua:10
local period_start, period_end, previous, schedule, last_limit, previous_limit -- lua/quota.lua:12
local quota_time_to_free -- lua/quota.lua:14
if has_quotas then -- lua/quota.lua:15
  function quota_time_to_free() -- lua/quota.lua:16
    local _, ends_at = unpack_bytes('<dd', bytes, 42 + 1 - from) -- lua/quota.lua:17
    return ends_at - now -- lua/quota.lua:18
  end -- lua/quota.lua:19
end -- lua/quota.lua:20
local shadow, is_bucket, is_quota, paces, postdate, varies, notifies -- lua/step.lua:14
local fits, wait, drawn = true, 0, 0 -- lua/step.lua:16
local pending, passes = 0, true -- lua/step.lua:18
local reply, place, reply_size = { 0, 0, 0 }, 0, 2 * step_count + 1 -- lua/step.lua:89
reply[reply_size] = clock -- lua/step.lua:90
local note_kind, note_value -- lua/step.lua:92
local joined, next_use -- lua/shared.lua:9
local current, opened_under = false, false -- lua/shared.lua:11
local parked = {} -- lua/shared.lua:12
local held, held_count = {}, 0 -- lua/shared.lua:16
while position < #input do -- lua/batch.lua:10
  local code, limit_index, first, last -- lua/batch.lua:11
  code, limit_index, cost, argument, first, last, position = unpack_bytes('<BHddHH', input, position) -- lua/batch.lua:12
  operation = code % 8 -- lua/batch.lua:13
  if limit ~= limits[limit_index] then -- lua/batch.lua:14
    limit = limits[limit_index] -- lua/batch.lua:15
    do -- lua/batch.lua:16
wanted, shadow, rate, per, full = limit[1], limit[2] == 1, limit[3], limit[4], limit[5] -- lua/step.lua:21
warm_up, paces, postdate = limit[6] > 0 and limit[6], limit[8] == 1, limit[10] -- lua/step.lua:22
arithmetic, is_bucket = arithmetic_by_algorithm[wanted], bucket_by_algorithm[wanted] -- lua/step.lua:23
is_quota, varies, notifies = wanted == 5, limit[11] % 2 == 1, limit[11] >= 2 -- lua/step.lua:24
do -- lua/step.lua:25
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):1
time_to_free = bucket_time_to_free -- lua/bucket.lua:28
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):1
slot_ms, aligned, time_to_free = limit[7] > 0 and limit[7], limit[9] == 1, window_time_to_free -- lua/window.lua:66
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):1
time_to_free, wanted_schedule = quota_time_to_free, limit[13][5] -- lua/quota.lua:35
end end -- scripts/lua/build.ts(dispatch):1
end -- lua/step.lua:25
end -- lua/batch.lua:16
  end -- lua/batch.lua:17
  if code < 8 then -- lua/batch.lua:18
    for i = first, last do -- lua/batch.lua:19
      index = i -- lua/batch.lua:20
      do -- lua/batch.lua:21
local mark -- lua/counter.lua:43
key, bytes, paged, keep_until = keys[index], values[index], false, false -- lua/counter.lua:44
if not bytes then -- lua/counter.lua:45
    algorithm, head, expires, used, at, mark, since = false, 42, 0, 0, clock, 0, clock -- lua/counter.lua:46
    bytes, from, size = '', 42, 42 -- lua/counter.lua:47
  else -- lua/counter.lua:48
    from, size = 0, #bytes -- lua/counter.lua:49
    if size == 42 then -- lua/counter.lua:50
      algorithm, head, expires, used, at, mark, since = unpack_bytes('<xBI4I4dddd', bytes) -- lua/counter.lua:51
    else -- lua/counter.lua:52
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes('<xBI4I4ddddd', bytes) -- lua/counter.lua:53
      if size == 176 then size, paged = 1e15, true end -- lua/counter.lua:54
    end -- lua/counter.lua:55
  end -- lua/counter.lua:56
if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end -- lua/counter.lua:57
within_burst = since < 0 -- lua/counter.lua:58
if within_burst then since = -since end -- lua/counter.lua:59
end -- lua/batch.lua:21
      do -- lua/batch.lua:22
now = clock -- lua/step.lua:30
if at > clock then -- lua/step.lua:31
    if is_bucket and bucket_by_algorithm[algorithm] or at > clock + 1000 then now = at end -- lua/step.lua:32
    if is_bucket then at = now end -- lua/step.lua:33
  end -- lua/step.lua:34
if algorithm ~= wanted then -- lua/step.lua:35
    if algorithm and arithmetic_by_algorithm[algorithm] ~= arithmetic then -- lua/step.lua:36
      full_at, newest = 0, 0 -- lua/step.lua:37
      do -- lua/step.lua:38
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/step.lua:38
      do -- lua/step.lua:39
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):2
full_at = at -- lua/bucket.lua:10
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/window.lua:70
newest = used -- lua/window.lua:71
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/quota.lua:39
end end -- scripts/lua/build.ts(dispatch):2
end -- lua/step.lua:39
    end -- lua/step.lua:40
    algorithm, expires = wanted, 0 -- lua/step.lua:41
  end -- lua/step.lua:42
local idle = now - at -- lua/step.lua:43
do -- lua/step.lua:44
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):3
if within_burst and used > full and full > 0 then used = full end -- lua/bucket.lua:14
local drained = (now - at) * rate -- lua/bucket.lua:15
if warm_up then drained = drained * pace(at, now) end -- lua/bucket.lua:16
used = used - drained / per -- lua/bucket.lua:17
at = now -- lua/bucket.lua:18
if used <= 0 then used, full_at = 0, now end -- lua/bucket.lua:19
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):3
if (aligned and ((slot_ms and at / slot_ms - at / slot_ms % 1 or at) + 1) * per or at + per) <= now then -- lua/window.lua:85
    used, newest = 0, 0 -- lua/window.lua:86
    do -- lua/window.lua:87
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/window.lua:87
  elseif head < size and (aligned and ((slot_ms and oldest / slot_ms - oldest / slot_ms % 1 or oldest) + 1) * per or oldest + per) <= now then -- lua/window.lua:88
    do -- lua/window.lua:89
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:89
  end -- lua/window.lua:90
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):3
local calendar = limit[13] -- lua/quota.lua:44
local which = now < calendar[2] and 1 or now < calendar[3] and 2 or 3 -- lua/quota.lua:45
wanted_start, wanted_end = calendar[which], calendar[which + 1] -- lua/quota.lua:46
if size == 42 then -- lua/quota.lua:47
    if at < wanted_start then used = 0 end -- lua/quota.lua:48
    period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:49
      wanted_start, wanted_end, 0, wanted_schedule, rate, rate -- lua/quota.lua:50
    do -- lua/quota.lua:51
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:51
  else -- lua/quota.lua:52
    do -- lua/quota.lua:53
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end -- lua/quota.lua:53
    local running = now < period_end -- lua/quota.lua:54
    if period_end ~= wanted_end and not (running and (now < period_start or (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule))) then -- lua/quota.lua:55
      if running and math.max(at, period_start) >= wanted_start then -- lua/quota.lua:56
        period_start = wanted_start -- lua/quota.lua:57
      else -- lua/quota.lua:58
        previous, previous_limit = period_end >= wanted_start and used or 0, last_limit -- lua/quota.lua:59
        period_start, used, newest = running and wanted_start or math.max(wanted_start, period_end), 0, 0 -- lua/quota.lua:60
      end -- lua/quota.lua:61
      period_end, schedule = wanted_end, wanted_schedule -- lua/quota.lua:62
      do -- lua/quota.lua:63
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:63
    end -- lua/quota.lua:64
  end -- lua/quota.lua:65
end end -- scripts/lua/build.ts(dispatch):3
end -- lua/step.lua:44
if used == 0 and idle >= per + (warm_up or 0) then since = now end -- lua/step.lua:45
capacity = warm_up and full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) or full -- lua/step.lua:46
end -- lua/batch.lua:22
      do -- lua/batch.lua:23
local taken = used + pending -- lua/step.lua:64
local excess = taken + cost - capacity -- lua/step.lua:65
fits, wait = true, 0 -- lua/step.lua:66
if operation >= 2 then -- lua/step.lua:67
    local reserve = argument -- lua/step.lua:68
    if operation == 2 then drawn = math.max(0, math.min(cost, math.floor(capacity - taken - reserve + 1e-9))) end -- lua/step.lua:69
  elseif pending + cost > full or full == 0 then -- lua/step.lua:70
    fits, wait = false, math.huge -- lua/step.lua:71
  else -- lua/step.lua:72
    fits = excess <= 1e-9 or used == 0 -- lua/step.lua:73
    if fits and paces then -- lua/step.lua:74
      local max_delay = argument -- lua/step.lua:75
      wait = time_to_free(taken) -- lua/step.lua:76
      fits = wait <= max_delay + 1e-3 -- lua/step.lua:77
    end -- lua/step.lua:78
    if not fits then do -- lua/step.lua:79
local max_delay = argument -- lua/step.lua:50
local queue = paces and (max_delay * rate) / per or math.huge -- lua/step.lua:51
local early, middle = 0, 0 -- lua/step.lua:52
repeat -- lua/step.lua:53
    local later = now + middle -- lua/step.lua:54
    local part = warm_up and (math.min(1, (1 + (2 * (later - since)) / warm_up) / 3)) or 1 -- lua/step.lua:55
    local lacking = used + pending - math.min(full * part - cost, queue * part) -- lua/step.lua:56
    local needed = lacking > 0 and time_to_free(math.min(lacking, used), later) or 0 -- lua/step.lua:57
    if middle == 0 then wait = needed elseif needed <= middle then wait = middle else early = middle end -- lua/step.lua:58
    middle = (early + wait) / 2 -- lua/step.lua:59
  until capacity >= full or wait - early <= math.max(1, wait * 0.0078125) -- lua/step.lua:60
end end -- lua/step.lua:79
  end -- lua/step.lua:80
end -- lua/batch.lua:23
      do -- lua/batch.lua:24
local told = false -- lua/step.lua:100
place = place + 2 -- lua/step.lua:101
if is_quota then do -- lua/step.lua:102
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end end -- lua/step.lua:102
amount = passes and fits and operation ~= 1 and (operation == 2 and drawn or cost) or 0 -- lua/step.lua:103
if operation == 5 and passes then -- lua/step.lua:104
    amount = is_quota and now - argument < period_start and 0 or math.max(0, cost - used) -- lua/step.lua:105
  end -- lua/step.lua:106
if amount ~= 0 then searched_key = false end -- lua/step.lua:107
if amount < 0 then -- lua/step.lua:108
    charged_at = operation >= 4 and now - argument or argument -- lua/step.lua:109
    if operation >= 4 then -- lua/step.lua:110
      do -- lua/step.lua:111
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):7
used = math.max(0, used + amount) -- lua/bucket.lua:44
if used == 0 then full_at = at end -- lua/bucket.lua:45
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):7
local left = -amount -- lua/window.lua:165
do -- lua/window.lua:166
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:166
while left > 0 and place_found < size do -- lua/window.lua:167
    time_found, count_found = read('<dd', place_found, 16) -- lua/window.lua:168
    local back = math.min(left, count_found) -- lua/window.lua:169
    if back > 0 then -- lua/window.lua:170
      count_found, used, left = count_found - back, used - back, left - back -- lua/window.lua:171
      do -- lua/window.lua:172
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:172
    end -- lua/window.lua:173
    place_found = place_found + 16 -- lua/window.lua:174
  end -- lua/window.lua:175
local owed, back = left, math.min(left, newest) -- lua/window.lua:176
newest, left = newest - back, left - back -- lua/window.lua:177
if left > 0 and head < size then -- lua/window.lua:178
    local live = paged and call('GETRANGE', key, as_text(head), '-1') or bytes:sub(head - from + 1) -- lua/window.lua:180
    local length, last = #live, '' -- lua/window.lua:181
    while left > 0 and length > 0 do -- lua/window.lua:182
      length = length - 16 -- lua/window.lua:183
      local time, count = unpack_bytes('<dd', live, length + 1) -- lua/window.lua:184
      if count > left then last = pack('<dd', time, count - left) end -- lua/window.lua:185
      left = left - math.min(left, count) -- lua/window.lua:186
    end -- lua/window.lua:187
    bytes = live:sub(1, length) .. last -- lua/window.lua:188
    from, size, paged, expires = head, head + #bytes, false, 0 -- lua/window.lua:189
    if bytes == '' then do -- lua/window.lua:190
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end end -- lua/window.lua:190
  end -- lua/window.lua:191
used = used - (owed - left) -- lua/window.lua:192
do -- lua/window.lua:193
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:193
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):7
if -amount > used and charged_at >= period_start then since = now end -- lua/quota.lua:92
do -- lua/quota.lua:93
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:93
end end -- scripts/lua/build.ts(dispatch):7
end -- lua/step.lua:111
    elseif charged_at >= since or is_quota then -- lua/step.lua:112
      do -- lua/step.lua:113
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= full_at then used = math.max(0, used + amount) end -- lua/bucket.lua:49
if used == 0 then full_at = at end -- lua/bucket.lua:50
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):6
if newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:197
    local back = math.min(-amount, newest) -- lua/window.lua:198
    newest, used = newest - back, used - back -- lua/window.lua:199
  else -- lua/window.lua:200
    do -- lua/window.lua:201
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:201
    if time_found then -- lua/window.lua:202
      local back = math.min(-amount, count_found) -- lua/window.lua:203
      count_found, used = count_found - back, used - back -- lua/window.lua:204
      do -- lua/window.lua:205
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:205
      if place_found == head then do -- lua/window.lua:206
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end end -- lua/window.lua:206
    end -- lua/window.lua:207
  end -- lua/window.lua:208
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= since or charged_at < period_start then do -- lua/quota.lua:88
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end end -- lua/quota.lua:88
end end -- scripts/lua/build.ts(dispatch):6
end -- lua/step.lua:113
    end -- lua/step.lua:114
  elseif amount > 0 then -- lua/step.lua:115
    local past, used_before = operation >= 4, used -- lua/step.lua:116
    charged_at = past and now - argument or operation == 2 and now + postdate or now -- lua/step.lua:117
    if is_quota and operation == 3 and argument > 0 and argument < now then charged_at = argument end -- lua/step.lua:118
    if past or charged_at < at then -- lua/step.lua:119
      do -- lua/step.lua:120
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):5
local left = amount - (math.max(0, full_at - charged_at) * rate) / per -- lua/bucket.lua:36
if left > 0 and used < full then -- lua/bucket.lua:37
    if used == 0 then full_at = charged_at end -- lua/bucket.lua:38
    used = math.min(full, used + left) -- lua/bucket.lua:39
  end -- lua/bucket.lua:40
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):5
if (aligned and ((slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) + 1) * per or charged_at + per) > now then -- lua/window.lua:145
    if charged_at >= at or newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:146
      charged_at = math.max(charged_at, at) -- lua/window.lua:147
      do -- lua/window.lua:148
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end -- lua/window.lua:148
    else -- lua/window.lua:149
      do -- lua/window.lua:150
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:150
      if time_found then -- lua/window.lua:151
        local next_time = read('<dd', place_found + 16, 16) or at -- lua/window.lua:152
        time_found, count_found = math.max(time_found, math.min(charged_at, next_time)), count_found + amount -- lua/window.lua:153
        do -- lua/window.lua:154
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:154
      else -- lua/window.lua:155
        do -- lua/window.lua:156
local entry = pack('<dd', charged_at, amount) -- lua/window.lua:134
if paged then -- lua/window.lua:135
    bytes, from = entry .. call('GETRANGE', key, place_found, '-1'), place_found -- lua/window.lua:136
    call('SETRANGE', key, place_found, bytes) -- lua/window.lua:137
  else -- lua/window.lua:138
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 1), 0 -- lua/window.lua:139
  end -- lua/window.lua:140
size = size + 16 -- lua/window.lua:141
end -- lua/window.lua:156
      end -- lua/window.lua:157
      if place_found == head then oldest = time_found or charged_at end -- lua/window.lua:158
      used = used + amount -- lua/window.lua:159
    end -- lua/window.lua:160
  end -- lua/window.lua:161
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):5
since = math.min(since, period_start) -- lua/quota.lua:83
do -- lua/quota.lua:84
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:84
end end -- scripts/lua/build.ts(dispatch):5
end -- lua/step.lua:120
    else -- lua/step.lua:121
      do -- lua/step.lua:122
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):4
used = used + amount -- lua/bucket.lua:32
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):4
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):4
do -- lua/quota.lua:79
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:79
end end -- scripts/lua/build.ts(dispatch):4
end -- lua/step.lua:122
    end -- lua/step.lua:123
    if past and used > used_before then -- lua/step.lua:124
      since = math.min(since, now - argument) -- lua/step.lua:125
      if warm_up then capacity = full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) end -- lua/step.lua:126
    end -- lua/step.lua:127
  end -- lua/step.lua:128
if is_quota then -- lua/step.lua:129
    if amount > 0 and operation == 0 then do -- lua/step.lua:130
local kept = (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule) and schedule or wanted_schedule -- lua/quota.lua:97
if last_limit ~= rate or schedule ~= kept then -- lua/quota.lua:98
    last_limit, schedule = rate, kept -- lua/quota.lua:99
    do -- lua/quota.lua:100
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:100
  end -- lua/quota.lua:101
end end -- lua/step.lua:130
    if notifies and rate > 0 and used / rate > newest then -- lua/step.lua:131
      note_kind, note_value = 3, newest -- lua/step.lua:132
      do -- lua/step.lua:133
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:133
      if operation == 0 or operation == 5 then newest, told = used / rate, true end -- lua/step.lua:134
    end -- lua/step.lua:135
  end -- lua/step.lua:136
local reset = used > 0 and time_to_free(used) or 0 -- lua/step.lua:137
if amount ~= 0 or told then -- lua/step.lua:138
    within_burst = is_bucket and not varies and used <= full + 1e-9 -- lua/step.lua:139
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset) -- lua/step.lua:140
    if is_quota then keep_until = period_end + per + 7200000 + grace end -- lua/step.lua:141
  elseif used > 0 and not keep_until and now + reset > expires * 1000 then -- lua/step.lua:142
    local _, _, stored_expiry = unpack_bytes('<xBI4I4dddd', values[index]) -- lua/step.lua:145
    if now + reset > stored_expiry * 1000 then -- lua/step.lua:146
      call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, 3e12) / 1000 + 2 + lead)) -- lua/step.lua:147
    end -- lua/step.lua:148
  end -- lua/step.lua:149
reply[place - 1] = capacity - used + 1e-9 -- lua/step.lua:150
reply[place] = reset -- lua/step.lua:151
if wait ~= 0 or not fits or operation == 2 then -- lua/step.lua:152
    note_kind, note_value = fits and 1 or 0, operation == 2 and drawn or wait -- lua/step.lua:153
    do -- lua/step.lua:154
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:154
  end -- lua/step.lua:155
if capacity < full then -- lua/step.lua:156
    note_kind, note_value = 2, capacity + 1e-9 -- lua/step.lua:157
    do -- lua/step.lua:158
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:158
  end -- lua/step.lua:159
end -- lua/batch.lua:24
      if keep_until then do -- lua/batch.lua:25
local lasts = keep_until <= expires * 1000 -- lua/counter.lua:94
local mark, signed_since = full_at + newest, within_burst and -since or since -- lua/counter.lua:95
if lasts and size == 42 then -- lua/counter.lua:96
    call('SETRANGE', key, '10', pack('<dddd', used, at, mark, signed_since)) -- lua/counter.lua:97
  elseif paged and head * 2 < size or lasts and not paged then -- lua/counter.lua:98
    if not lasts then -- lua/counter.lua:99
      do -- lua/counter.lua:100
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:100
      call('EXPIRE', key, lifetime) -- lua/counter.lua:101
    end -- lua/counter.lua:102
    call('SETRANGE', key, '0', pack('<BBI4I4ddddd', 1, algorithm, head, expires, used, at, mark, signed_since, oldest)) -- lua/counter.lua:103
  else -- lua/counter.lua:104
    do -- lua/counter.lua:105
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:105
    local value = pack('<BBI4I4dddd', 1, algorithm, 42, expires, used, at, mark, signed_since) -- lua/counter.lua:106
    if head < size then -- lua/counter.lua:107
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1)) -- lua/counter.lua:108
    end -- lua/counter.lua:109
    call('SETEX', key, lifetime, value) -- lua/counter.lua:110
  end -- lua/counter.lua:111
end end -- lua/batch.lua:25
    end -- lua/batch.lua:26
  else -- lua/batch.lua:27
    local flags = code % 32 -- lua/batch.lua:28
    index, joined, next_use = first, flags >= 16, (code - flags) / 32 -- lua/batch.lua:29
    do -- lua/batch.lua:30
do -- lua/shared.lua:78
if index ~= current then -- lua/shared.lua:27
    if current then do -- lua/shared.lua:28
parked[current] = { -- lua/shared.lua:19
    key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged, -- lua/shared.lua:20
    now, capacity, keep_until, opened_under, pending, -- lua/shared.lua:21
  } -- lua/shared.lua:22
current = false -- lua/shared.lua:23
end end -- lua/shared.lua:28
    current = index -- lua/shared.lua:29
    if parked[index] then -- lua/shared.lua:30
      key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged, -- lua/shared.lua:31
      now, capacity, keep_until, opened_under, pending = unpack(parked[index], 1, 20) -- lua/shared.lua:32
    else -- lua/shared.lua:33
      do -- lua/shared.lua:34
local mark -- lua/counter.lua:43
key, bytes, paged, keep_until = keys[index], values[index], false, false -- lua/counter.lua:44
if not bytes then -- lua/counter.lua:45
    algorithm, head, expires, used, at, mark, since = false, 42, 0, 0, clock, 0, clock -- lua/counter.lua:46
    bytes, from, size = '', 42, 42 -- lua/counter.lua:47
  else -- lua/counter.lua:48
    from, size = 0, #bytes -- lua/counter.lua:49
    if size == 42 then -- lua/counter.lua:50
      algorithm, head, expires, used, at, mark, since = unpack_bytes('<xBI4I4dddd', bytes) -- lua/counter.lua:51
    else -- lua/counter.lua:52
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes('<xBI4I4ddddd', bytes) -- lua/counter.lua:53
      if size == 176 then size, paged = 1e15, true end -- lua/counter.lua:54
    end -- lua/counter.lua:55
  end -- lua/counter.lua:56
if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end -- lua/counter.lua:57
within_burst = since < 0 -- lua/counter.lua:58
if within_burst then since = -since end -- lua/counter.lua:59
end -- lua/shared.lua:34
      opened_under, pending = false, 0 -- lua/shared.lua:35
    end -- lua/shared.lua:36
  end -- lua/shared.lua:37
if opened_under ~= limit then -- lua/shared.lua:38
    if opened_under then -- lua/shared.lua:39
      if keep_until then do -- lua/shared.lua:41
local lasts = keep_until <= expires * 1000 -- lua/counter.lua:94
local mark, signed_since = full_at + newest, within_burst and -since or since -- lua/counter.lua:95
if lasts and size == 42 then -- lua/counter.lua:96
    call('SETRANGE', key, '10', pack('<dddd', used, at, mark, signed_since)) -- lua/counter.lua:97
  elseif paged and head * 2 < size or lasts and not paged then -- lua/counter.lua:98
    if not lasts then -- lua/counter.lua:99
      do -- lua/counter.lua:100
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:100
      call('EXPIRE', key, lifetime) -- lua/counter.lua:101
    end -- lua/counter.lua:102
    call('SETRANGE', key, '0', pack('<BBI4I4ddddd', 1, algorithm, head, expires, used, at, mark, signed_since, oldest)) -- lua/counter.lua:103
  else -- lua/counter.lua:104
    do -- lua/counter.lua:105
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:105
    local value = pack('<BBI4I4dddd', 1, algorithm, 42, expires, used, at, mark, signed_since) -- lua/counter.lua:106
    if head < size then -- lua/counter.lua:107
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1)) -- lua/counter.lua:108
    end -- lua/counter.lua:109
    call('SETEX', key, lifetime, value) -- lua/counter.lua:110
  end -- lua/counter.lua:111
end end -- lua/shared.lua:41
      local page = call('GETRANGE', key, '0', '175') -- lua/shared.lua:42
      values[index] = page ~= '' and page -- lua/shared.lua:43
      do -- lua/shared.lua:44
local mark -- lua/counter.lua:43
key, bytes, paged, keep_until = keys[index], values[index], false, false -- lua/counter.lua:44
if not bytes then -- lua/counter.lua:45
    algorithm, head, expires, used, at, mark, since = false, 42, 0, 0, clock, 0, clock -- lua/counter.lua:46
    bytes, from, size = '', 42, 42 -- lua/counter.lua:47
  else -- lua/counter.lua:48
    from, size = 0, #bytes -- lua/counter.lua:49
    if size == 42 then -- lua/counter.lua:50
      algorithm, head, expires, used, at, mark, since = unpack_bytes('<xBI4I4dddd', bytes) -- lua/counter.lua:51
    else -- lua/counter.lua:52
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes('<xBI4I4ddddd', bytes) -- lua/counter.lua:53
      if size == 176 then size, paged = 1e15, true end -- lua/counter.lua:54
    end -- lua/counter.lua:55
  end -- lua/counter.lua:56
if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end -- lua/counter.lua:57
within_burst = since < 0 -- lua/counter.lua:58
if within_burst then since = -since end -- lua/counter.lua:59
end -- lua/shared.lua:44
    end -- lua/shared.lua:45
    do -- lua/shared.lua:46
now = clock -- lua/step.lua:30
if at > clock then -- lua/step.lua:31
    if is_bucket and bucket_by_algorithm[algorithm] or at > clock + 1000 then now = at end -- lua/step.lua:32
    if is_bucket then at = now end -- lua/step.lua:33
  end -- lua/step.lua:34
if algorithm ~= wanted then -- lua/step.lua:35
    if algorithm and arithmetic_by_algorithm[algorithm] ~= arithmetic then -- lua/step.lua:36
      full_at, newest = 0, 0 -- lua/step.lua:37
      do -- lua/step.lua:38
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/step.lua:38
      do -- lua/step.lua:39
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):2
full_at = at -- lua/bucket.lua:10
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/window.lua:70
newest = used -- lua/window.lua:71
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/quota.lua:39
end end -- scripts/lua/build.ts(dispatch):2
end -- lua/step.lua:39
    end -- lua/step.lua:40
    algorithm, expires = wanted, 0 -- lua/step.lua:41
  end -- lua/step.lua:42
local idle = now - at -- lua/step.lua:43
do -- lua/step.lua:44
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):3
if within_burst and used > full and full > 0 then used = full end -- lua/bucket.lua:14
local drained = (now - at) * rate -- lua/bucket.lua:15
if warm_up then drained = drained * pace(at, now) end -- lua/bucket.lua:16
used = used - drained / per -- lua/bucket.lua:17
at = now -- lua/bucket.lua:18
if used <= 0 then used, full_at = 0, now end -- lua/bucket.lua:19
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):3
if (aligned and ((slot_ms and at / slot_ms - at / slot_ms % 1 or at) + 1) * per or at + per) <= now then -- lua/window.lua:85
    used, newest = 0, 0 -- lua/window.lua:86
    do -- lua/window.lua:87
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/window.lua:87
  elseif head < size and (aligned and ((slot_ms and oldest / slot_ms - oldest / slot_ms % 1 or oldest) + 1) * per or oldest + per) <= now then -- lua/window.lua:88
    do -- lua/window.lua:89
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:89
  end -- lua/window.lua:90
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):3
local calendar = limit[13] -- lua/quota.lua:44
local which = now < calendar[2] and 1 or now < calendar[3] and 2 or 3 -- lua/quota.lua:45
wanted_start, wanted_end = calendar[which], calendar[which + 1] -- lua/quota.lua:46
if size == 42 then -- lua/quota.lua:47
    if at < wanted_start then used = 0 end -- lua/quota.lua:48
    period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:49
      wanted_start, wanted_end, 0, wanted_schedule, rate, rate -- lua/quota.lua:50
    do -- lua/quota.lua:51
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:51
  else -- lua/quota.lua:52
    do -- lua/quota.lua:53
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end -- lua/quota.lua:53
    local running = now < period_end -- lua/quota.lua:54
    if period_end ~= wanted_end and not (running and (now < period_start or (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule))) then -- lua/quota.lua:55
      if running and math.max(at, period_start) >= wanted_start then -- lua/quota.lua:56
        period_start = wanted_start -- lua/quota.lua:57
      else -- lua/quota.lua:58
        previous, previous_limit = period_end >= wanted_start and used or 0, last_limit -- lua/quota.lua:59
        period_start, used, newest = running and wanted_start or math.max(wanted_start, period_end), 0, 0 -- lua/quota.lua:60
      end -- lua/quota.lua:61
      period_end, schedule = wanted_end, wanted_schedule -- lua/quota.lua:62
      do -- lua/quota.lua:63
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:63
    end -- lua/quota.lua:64
  end -- lua/quota.lua:65
end end -- scripts/lua/build.ts(dispatch):3
end -- lua/step.lua:44
if used == 0 and idle >= per + (warm_up or 0) then since = now end -- lua/step.lua:45
capacity = warm_up and full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) or full -- lua/step.lua:46
end -- lua/shared.lua:46
    opened_under = limit -- lua/shared.lua:47
  end -- lua/shared.lua:48
end -- lua/shared.lua:78
do -- lua/shared.lua:79
local taken = used + pending -- lua/step.lua:64
local excess = taken + cost - capacity -- lua/step.lua:65
fits, wait = true, 0 -- lua/step.lua:66
if operation >= 2 then -- lua/step.lua:67
    local reserve = argument -- lua/step.lua:68
    if operation == 2 then drawn = math.max(0, math.min(cost, math.floor(capacity - taken - reserve + 1e-9))) end -- lua/step.lua:69
  elseif pending + cost > full or full == 0 then -- lua/step.lua:70
    fits, wait = false, math.huge -- lua/step.lua:71
  else -- lua/step.lua:72
    fits = excess <= 1e-9 or used == 0 -- lua/step.lua:73
    if fits and paces then -- lua/step.lua:74
      local max_delay = argument -- lua/step.lua:75
      wait = time_to_free(taken) -- lua/step.lua:76
      fits = wait <= max_delay + 1e-3 -- lua/step.lua:77
    end -- lua/step.lua:78
    if not fits then do -- lua/step.lua:79
local max_delay = argument -- lua/step.lua:50
local queue = paces and (max_delay * rate) / per or math.huge -- lua/step.lua:51
local early, middle = 0, 0 -- lua/step.lua:52
repeat -- lua/step.lua:53
    local later = now + middle -- lua/step.lua:54
    local part = warm_up and (math.min(1, (1 + (2 * (later - since)) / warm_up) / 3)) or 1 -- lua/step.lua:55
    local lacking = used + pending - math.min(full * part - cost, queue * part) -- lua/step.lua:56
    local needed = lacking > 0 and time_to_free(math.min(lacking, used), later) or 0 -- lua/step.lua:57
    if middle == 0 then wait = needed elseif needed <= middle then wait = middle else early = middle end -- lua/step.lua:58
    middle = (early + wait) / 2 -- lua/step.lua:59
  until capacity >= full or wait - early <= math.max(1, wait * 0.0078125) -- lua/step.lua:60
end end -- lua/step.lua:79
  end -- lua/step.lua:80
end -- lua/shared.lua:79
if joined then -- lua/shared.lua:80
    do -- lua/shared.lua:81
if (fits or not shadow) and operation < 2 then pending = pending + cost end -- lua/shared.lua:61
if not fits and not shadow then passes = false end -- lua/shared.lua:62
held_count = held_count + 1 -- lua/shared.lua:63
held[held_count] = { index, limit, operation, cost, argument, next_use, fits, wait, drawn } -- lua/shared.lua:64
end -- lua/shared.lua:81
  else -- lua/shared.lua:82
    if held_count == 0 then -- lua/shared.lua:83
      do -- lua/shared.lua:84
do -- lua/shared.lua:52
local told = false -- lua/step.lua:100
place = place + 2 -- lua/step.lua:101
if is_quota then do -- lua/step.lua:102
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end end -- lua/step.lua:102
amount = passes and fits and operation ~= 1 and (operation == 2 and drawn or cost) or 0 -- lua/step.lua:103
if operation == 5 and passes then -- lua/step.lua:104
    amount = is_quota and now - argument < period_start and 0 or math.max(0, cost - used) -- lua/step.lua:105
  end -- lua/step.lua:106
if amount ~= 0 then searched_key = false end -- lua/step.lua:107
if amount < 0 then -- lua/step.lua:108
    charged_at = operation >= 4 and now - argument or argument -- lua/step.lua:109
    if operation >= 4 then -- lua/step.lua:110
      do -- lua/step.lua:111
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):7
used = math.max(0, used + amount) -- lua/bucket.lua:44
if used == 0 then full_at = at end -- lua/bucket.lua:45
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):7
local left = -amount -- lua/window.lua:165
do -- lua/window.lua:166
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:166
while left > 0 and place_found < size do -- lua/window.lua:167
    time_found, count_found = read('<dd', place_found, 16) -- lua/window.lua:168
    local back = math.min(left, count_found) -- lua/window.lua:169
    if back > 0 then -- lua/window.lua:170
      count_found, used, left = count_found - back, used - back, left - back -- lua/window.lua:171
      do -- lua/window.lua:172
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:172
    end -- lua/window.lua:173
    place_found = place_found + 16 -- lua/window.lua:174
  end -- lua/window.lua:175
local owed, back = left, math.min(left, newest) -- lua/window.lua:176
newest, left = newest - back, left - back -- lua/window.lua:177
if left > 0 and head < size then -- lua/window.lua:178
    local live = paged and call('GETRANGE', key, as_text(head), '-1') or bytes:sub(head - from + 1) -- lua/window.lua:180
    local length, last = #live, '' -- lua/window.lua:181
    while left > 0 and length > 0 do -- lua/window.lua:182
      length = length - 16 -- lua/window.lua:183
      local time, count = unpack_bytes('<dd', live, length + 1) -- lua/window.lua:184
      if count > left then last = pack('<dd', time, count - left) end -- lua/window.lua:185
      left = left - math.min(left, count) -- lua/window.lua:186
    end -- lua/window.lua:187
    bytes = live:sub(1, length) .. last -- lua/window.lua:188
    from, size, paged, expires = head, head + #bytes, false, 0 -- lua/window.lua:189
    if bytes == '' then do -- lua/window.lua:190
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end end -- lua/window.lua:190
  end -- lua/window.lua:191
used = used - (owed - left) -- lua/window.lua:192
do -- lua/window.lua:193
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:193
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):7
if -amount > used and charged_at >= period_start then since = now end -- lua/quota.lua:92
do -- lua/quota.lua:93
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:93
end end -- scripts/lua/build.ts(dispatch):7
end -- lua/step.lua:111
    elseif charged_at >= since or is_quota then -- lua/step.lua:112
      do -- lua/step.lua:113
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= full_at then used = math.max(0, used + amount) end -- lua/bucket.lua:49
if used == 0 then full_at = at end -- lua/bucket.lua:50
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):6
if newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:197
    local back = math.min(-amount, newest) -- lua/window.lua:198
    newest, used = newest - back, used - back -- lua/window.lua:199
  else -- lua/window.lua:200
    do -- lua/window.lua:201
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:201
    if time_found then -- lua/window.lua:202
      local back = math.min(-amount, count_found) -- lua/window.lua:203
      count_found, used = count_found - back, used - back -- lua/window.lua:204
      do -- lua/window.lua:205
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:205
      if place_found == head then do -- lua/window.lua:206
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end end -- lua/window.lua:206
    end -- lua/window.lua:207
  end -- lua/window.lua:208
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= since or charged_at < period_start then do -- lua/quota.lua:88
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end end -- lua/quota.lua:88
end end -- scripts/lua/build.ts(dispatch):6
end -- lua/step.lua:113
    end -- lua/step.lua:114
  elseif amount > 0 then -- lua/step.lua:115
    local past, used_before = operation >= 4, used -- lua/step.lua:116
    charged_at = past and now - argument or operation == 2 and now + postdate or now -- lua/step.lua:117
    if is_quota and operation == 3 and argument > 0 and argument < now then charged_at = argument end -- lua/step.lua:118
    if past or charged_at < at then -- lua/step.lua:119
      do -- lua/step.lua:120
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):5
local left = amount - (math.max(0, full_at - charged_at) * rate) / per -- lua/bucket.lua:36
if left > 0 and used < full then -- lua/bucket.lua:37
    if used == 0 then full_at = charged_at end -- lua/bucket.lua:38
    used = math.min(full, used + left) -- lua/bucket.lua:39
  end -- lua/bucket.lua:40
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):5
if (aligned and ((slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) + 1) * per or charged_at + per) > now then -- lua/window.lua:145
    if charged_at >= at or newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:146
      charged_at = math.max(charged_at, at) -- lua/window.lua:147
      do -- lua/window.lua:148
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end -- lua/window.lua:148
    else -- lua/window.lua:149
      do -- lua/window.lua:150
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:150
      if time_found then -- lua/window.lua:151
        local next_time = read('<dd', place_found + 16, 16) or at -- lua/window.lua:152
        time_found, count_found = math.max(time_found, math.min(charged_at, next_time)), count_found + amount -- lua/window.lua:153
        do -- lua/window.lua:154
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:154
      else -- lua/window.lua:155
        do -- lua/window.lua:156
local entry = pack('<dd', charged_at, amount) -- lua/window.lua:134
if paged then -- lua/window.lua:135
    bytes, from = entry .. call('GETRANGE', key, place_found, '-1'), place_found -- lua/window.lua:136
    call('SETRANGE', key, place_found, bytes) -- lua/window.lua:137
  else -- lua/window.lua:138
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 1), 0 -- lua/window.lua:139
  end -- lua/window.lua:140
size = size + 16 -- lua/window.lua:141
end -- lua/window.lua:156
      end -- lua/window.lua:157
      if place_found == head then oldest = time_found or charged_at end -- lua/window.lua:158
      used = used + amount -- lua/window.lua:159
    end -- lua/window.lua:160
  end -- lua/window.lua:161
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):5
since = math.min(since, period_start) -- lua/quota.lua:83
do -- lua/quota.lua:84
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:84
end end -- scripts/lua/build.ts(dispatch):5
end -- lua/step.lua:120
    else -- lua/step.lua:121
      do -- lua/step.lua:122
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):4
used = used + amount -- lua/bucket.lua:32
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):4
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):4
do -- lua/quota.lua:79
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:79
end end -- scripts/lua/build.ts(dispatch):4
end -- lua/step.lua:122
    end -- lua/step.lua:123
    if past and used > used_before then -- lua/step.lua:124
      since = math.min(since, now - argument) -- lua/step.lua:125
      if warm_up then capacity = full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) end -- lua/step.lua:126
    end -- lua/step.lua:127
  end -- lua/step.lua:128
if is_quota then -- lua/step.lua:129
    if amount > 0 and operation == 0 then do -- lua/step.lua:130
local kept = (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule) and schedule or wanted_schedule -- lua/quota.lua:97
if last_limit ~= rate or schedule ~= kept then -- lua/quota.lua:98
    last_limit, schedule = rate, kept -- lua/quota.lua:99
    do -- lua/quota.lua:100
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:100
  end -- lua/quota.lua:101
end end -- lua/step.lua:130
    if notifies and rate > 0 and used / rate > newest then -- lua/step.lua:131
      note_kind, note_value = 3, newest -- lua/step.lua:132
      do -- lua/step.lua:133
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:133
      if operation == 0 or operation == 5 then newest, told = used / rate, true end -- lua/step.lua:134
    end -- lua/step.lua:135
  end -- lua/step.lua:136
local reset = used > 0 and time_to_free(used) or 0 -- lua/step.lua:137
if amount ~= 0 or told then -- lua/step.lua:138
    within_burst = is_bucket and not varies and used <= full + 1e-9 -- lua/step.lua:139
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset) -- lua/step.lua:140
    if is_quota then keep_until = period_end + per + 7200000 + grace end -- lua/step.lua:141
  elseif used > 0 and not keep_until and now + reset > expires * 1000 then -- lua/step.lua:142
    local _, _, stored_expiry = unpack_bytes('<xBI4I4dddd', values[index]) -- lua/step.lua:145
    if now + reset > stored_expiry * 1000 then -- lua/step.lua:146
      call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, 3e12) / 1000 + 2 + lead)) -- lua/step.lua:147
    end -- lua/step.lua:148
  end -- lua/step.lua:149
reply[place - 1] = capacity - used + 1e-9 -- lua/step.lua:150
reply[place] = reset -- lua/step.lua:151
if wait ~= 0 or not fits or operation == 2 then -- lua/step.lua:152
    note_kind, note_value = fits and 1 or 0, operation == 2 and drawn or wait -- lua/step.lua:153
    do -- lua/step.lua:154
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:154
  end -- lua/step.lua:155
if capacity < full then -- lua/step.lua:156
    note_kind, note_value = 2, capacity + 1e-9 -- lua/step.lua:157
    do -- lua/step.lua:158
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:158
  end -- lua/step.lua:159
end -- lua/shared.lua:52
pending = 0 -- lua/shared.lua:53
if next_use == 0 then -- lua/shared.lua:54
    if keep_until then do -- lua/shared.lua:55
local lasts = keep_until <= expires * 1000 -- lua/counter.lua:94
local mark, signed_since = full_at + newest, within_burst and -since or since -- lua/counter.lua:95
if lasts and size == 42 then -- lua/counter.lua:96
    call('SETRANGE', key, '10', pack('<dddd', used, at, mark, signed_since)) -- lua/counter.lua:97
  elseif paged and head * 2 < size or lasts and not paged then -- lua/counter.lua:98
    if not lasts then -- lua/counter.lua:99
      do -- lua/counter.lua:100
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:100
      call('EXPIRE', key, lifetime) -- lua/counter.lua:101
    end -- lua/counter.lua:102
    call('SETRANGE', key, '0', pack('<BBI4I4ddddd', 1, algorithm, head, expires, used, at, mark, signed_since, oldest)) -- lua/counter.lua:103
  else -- lua/counter.lua:104
    do -- lua/counter.lua:105
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:105
    local value = pack('<BBI4I4dddd', 1, algorithm, 42, expires, used, at, mark, signed_since) -- lua/counter.lua:106
    if head < size then -- lua/counter.lua:107
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1)) -- lua/counter.lua:108
    end -- lua/counter.lua:109
    call('SETEX', key, lifetime, value) -- lua/counter.lua:110
  end -- lua/counter.lua:111
end end -- lua/shared.lua:55
    current = false -- lua/shared.lua:56
  end -- lua/shared.lua:57
end -- lua/shared.lua:84
    else -- lua/shared.lua:85
      do -- lua/shared.lua:86
if (fits or not shadow) and operation < 2 then pending = pending + cost end -- lua/shared.lua:61
if not fits and not shadow then passes = false end -- lua/shared.lua:62
held_count = held_count + 1 -- lua/shared.lua:63
held[held_count] = { index, limit, operation, cost, argument, next_use, fits, wait, drawn } -- lua/shared.lua:64
end -- lua/shared.lua:86
      do -- lua/shared.lua:87
for i = 1, held_count do -- lua/shared.lua:68
    index, limit, operation, cost, argument, next_use, fits, wait, drawn = unpack(held[i]) -- lua/shared.lua:69
    do -- lua/shared.lua:70
wanted, shadow, rate, per, full = limit[1], limit[2] == 1, limit[3], limit[4], limit[5] -- lua/step.lua:21
warm_up, paces, postdate = limit[6] > 0 and limit[6], limit[8] == 1, limit[10] -- lua/step.lua:22
arithmetic, is_bucket = arithmetic_by_algorithm[wanted], bucket_by_algorithm[wanted] -- lua/step.lua:23
is_quota, varies, notifies = wanted == 5, limit[11] % 2 == 1, limit[11] >= 2 -- lua/step.lua:24
do -- lua/step.lua:25
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):1
time_to_free = bucket_time_to_free -- lua/bucket.lua:28
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):1
slot_ms, aligned, time_to_free = limit[7] > 0 and limit[7], limit[9] == 1, window_time_to_free -- lua/window.lua:66
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):1
time_to_free, wanted_schedule = quota_time_to_free, limit[13][5] -- lua/quota.lua:35
end end -- scripts/lua/build.ts(dispatch):1
end -- lua/step.lua:25
end -- lua/shared.lua:70
    do -- lua/shared.lua:71
if index ~= current then -- lua/shared.lua:27
    if current then do -- lua/shared.lua:28
parked[current] = { -- lua/shared.lua:19
    key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged, -- lua/shared.lua:20
    now, capacity, keep_until, opened_under, pending, -- lua/shared.lua:21
  } -- lua/shared.lua:22
current = false -- lua/shared.lua:23
end end -- lua/shared.lua:28
    current = index -- lua/shared.lua:29
    if parked[index] then -- lua/shared.lua:30
      key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged, -- lua/shared.lua:31
      now, capacity, keep_until, opened_under, pending = unpack(parked[index], 1, 20) -- lua/shared.lua:32
    else -- lua/shared.lua:33
      do -- lua/shared.lua:34
local mark -- lua/counter.lua:43
key, bytes, paged, keep_until = keys[index], values[index], false, false -- lua/counter.lua:44
if not bytes then -- lua/counter.lua:45
    algorithm, head, expires, used, at, mark, since = false, 42, 0, 0, clock, 0, clock -- lua/counter.lua:46
    bytes, from, size = '', 42, 42 -- lua/counter.lua:47
  else -- lua/counter.lua:48
    from, size = 0, #bytes -- lua/counter.lua:49
    if size == 42 then -- lua/counter.lua:50
      algorithm, head, expires, used, at, mark, since = unpack_bytes('<xBI4I4dddd', bytes) -- lua/counter.lua:51
    else -- lua/counter.lua:52
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes('<xBI4I4ddddd', bytes) -- lua/counter.lua:53
      if size == 176 then size, paged = 1e15, true end -- lua/counter.lua:54
    end -- lua/counter.lua:55
  end -- lua/counter.lua:56
if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end -- lua/counter.lua:57
within_burst = since < 0 -- lua/counter.lua:58
if within_burst then since = -since end -- lua/counter.lua:59
end -- lua/shared.lua:34
      opened_under, pending = false, 0 -- lua/shared.lua:35
    end -- lua/shared.lua:36
  end -- lua/shared.lua:37
if opened_under ~= limit then -- lua/shared.lua:38
    if opened_under then -- lua/shared.lua:39
      if keep_until then do -- lua/shared.lua:41
local lasts = keep_until <= expires * 1000 -- lua/counter.lua:94
local mark, signed_since = full_at + newest, within_burst and -since or since -- lua/counter.lua:95
if lasts and size == 42 then -- lua/counter.lua:96
    call('SETRANGE', key, '10', pack('<dddd', used, at, mark, signed_since)) -- lua/counter.lua:97
  elseif paged and head * 2 < size or lasts and not paged then -- lua/counter.lua:98
    if not lasts then -- lua/counter.lua:99
      do -- lua/counter.lua:100
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:100
      call('EXPIRE', key, lifetime) -- lua/counter.lua:101
    end -- lua/counter.lua:102
    call('SETRANGE', key, '0', pack('<BBI4I4ddddd', 1, algorithm, head, expires, used, at, mark, signed_since, oldest)) -- lua/counter.lua:103
  else -- lua/counter.lua:104
    do -- lua/counter.lua:105
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:105
    local value = pack('<BBI4I4dddd', 1, algorithm, 42, expires, used, at, mark, signed_since) -- lua/counter.lua:106
    if head < size then -- lua/counter.lua:107
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1)) -- lua/counter.lua:108
    end -- lua/counter.lua:109
    call('SETEX', key, lifetime, value) -- lua/counter.lua:110
  end -- lua/counter.lua:111
end end -- lua/shared.lua:41
      local page = call('GETRANGE', key, '0', '175') -- lua/shared.lua:42
      values[index] = page ~= '' and page -- lua/shared.lua:43
      do -- lua/shared.lua:44
local mark -- lua/counter.lua:43
key, bytes, paged, keep_until = keys[index], values[index], false, false -- lua/counter.lua:44
if not bytes then -- lua/counter.lua:45
    algorithm, head, expires, used, at, mark, since = false, 42, 0, 0, clock, 0, clock -- lua/counter.lua:46
    bytes, from, size = '', 42, 42 -- lua/counter.lua:47
  else -- lua/counter.lua:48
    from, size = 0, #bytes -- lua/counter.lua:49
    if size == 42 then -- lua/counter.lua:50
      algorithm, head, expires, used, at, mark, since = unpack_bytes('<xBI4I4dddd', bytes) -- lua/counter.lua:51
    else -- lua/counter.lua:52
      algorithm, head, expires, used, at, mark, since, oldest = unpack_bytes('<xBI4I4ddddd', bytes) -- lua/counter.lua:53
      if size == 176 then size, paged = 1e15, true end -- lua/counter.lua:54
    end -- lua/counter.lua:55
  end -- lua/counter.lua:56
if bucket_by_algorithm[algorithm] then full_at, newest = mark, 0 else full_at, newest = 0, mark end -- lua/counter.lua:57
within_burst = since < 0 -- lua/counter.lua:58
if within_burst then since = -since end -- lua/counter.lua:59
end -- lua/shared.lua:44
    end -- lua/shared.lua:45
    do -- lua/shared.lua:46
now = clock -- lua/step.lua:30
if at > clock then -- lua/step.lua:31
    if is_bucket and bucket_by_algorithm[algorithm] or at > clock + 1000 then now = at end -- lua/step.lua:32
    if is_bucket then at = now end -- lua/step.lua:33
  end -- lua/step.lua:34
if algorithm ~= wanted then -- lua/step.lua:35
    if algorithm and arithmetic_by_algorithm[algorithm] ~= arithmetic then -- lua/step.lua:36
      full_at, newest = 0, 0 -- lua/step.lua:37
      do -- lua/step.lua:38
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/step.lua:38
      do -- lua/step.lua:39
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):2
full_at = at -- lua/bucket.lua:10
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/window.lua:70
newest = used -- lua/window.lua:71
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):2
used = math.ceil(used) -- lua/quota.lua:39
end end -- scripts/lua/build.ts(dispatch):2
end -- lua/step.lua:39
    end -- lua/step.lua:40
    algorithm, expires = wanted, 0 -- lua/step.lua:41
  end -- lua/step.lua:42
local idle = now - at -- lua/step.lua:43
do -- lua/step.lua:44
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):3
if within_burst and used > full and full > 0 then used = full end -- lua/bucket.lua:14
local drained = (now - at) * rate -- lua/bucket.lua:15
if warm_up then drained = drained * pace(at, now) end -- lua/bucket.lua:16
used = used - drained / per -- lua/bucket.lua:17
at = now -- lua/bucket.lua:18
if used <= 0 then used, full_at = 0, now end -- lua/bucket.lua:19
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):3
if (aligned and ((slot_ms and at / slot_ms - at / slot_ms % 1 or at) + 1) * per or at + per) <= now then -- lua/window.lua:85
    used, newest = 0, 0 -- lua/window.lua:86
    do -- lua/window.lua:87
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end -- lua/window.lua:87
  elseif head < size and (aligned and ((slot_ms and oldest / slot_ms - oldest / slot_ms % 1 or oldest) + 1) * per or oldest + per) <= now then -- lua/window.lua:88
    do -- lua/window.lua:89
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:89
  end -- lua/window.lua:90
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):3
local calendar = limit[13] -- lua/quota.lua:44
local which = now < calendar[2] and 1 or now < calendar[3] and 2 or 3 -- lua/quota.lua:45
wanted_start, wanted_end = calendar[which], calendar[which + 1] -- lua/quota.lua:46
if size == 42 then -- lua/quota.lua:47
    if at < wanted_start then used = 0 end -- lua/quota.lua:48
    period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:49
      wanted_start, wanted_end, 0, wanted_schedule, rate, rate -- lua/quota.lua:50
    do -- lua/quota.lua:51
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:51
  else -- lua/quota.lua:52
    do -- lua/quota.lua:53
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end -- lua/quota.lua:53
    local running = now < period_end -- lua/quota.lua:54
    if period_end ~= wanted_end and not (running and (now < period_start or (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule))) then -- lua/quota.lua:55
      if running and math.max(at, period_start) >= wanted_start then -- lua/quota.lua:56
        period_start = wanted_start -- lua/quota.lua:57
      else -- lua/quota.lua:58
        previous, previous_limit = period_end >= wanted_start and used or 0, last_limit -- lua/quota.lua:59
        period_start, used, newest = running and wanted_start or math.max(wanted_start, period_end), 0, 0 -- lua/quota.lua:60
      end -- lua/quota.lua:61
      period_end, schedule = wanted_end, wanted_schedule -- lua/quota.lua:62
      do -- lua/quota.lua:63
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:63
    end -- lua/quota.lua:64
  end -- lua/quota.lua:65
end end -- scripts/lua/build.ts(dispatch):3
end -- lua/step.lua:44
if used == 0 and idle >= per + (warm_up or 0) then since = now end -- lua/step.lua:45
capacity = warm_up and full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) or full -- lua/step.lua:46
end -- lua/shared.lua:46
    opened_under = limit -- lua/shared.lua:47
  end -- lua/shared.lua:48
end -- lua/shared.lua:71
    do -- lua/shared.lua:72
do -- lua/shared.lua:52
local told = false -- lua/step.lua:100
place = place + 2 -- lua/step.lua:101
if is_quota then do -- lua/step.lua:102
period_start, period_end, previous, schedule, last_limit, previous_limit = -- lua/quota.lua:25
    unpack_bytes('<dddddd', bytes, 42 + 1 - from) -- lua/quota.lua:26
end end -- lua/step.lua:102
amount = passes and fits and operation ~= 1 and (operation == 2 and drawn or cost) or 0 -- lua/step.lua:103
if operation == 5 and passes then -- lua/step.lua:104
    amount = is_quota and now - argument < period_start and 0 or math.max(0, cost - used) -- lua/step.lua:105
  end -- lua/step.lua:106
if amount ~= 0 then searched_key = false end -- lua/step.lua:107
if amount < 0 then -- lua/step.lua:108
    charged_at = operation >= 4 and now - argument or argument -- lua/step.lua:109
    if operation >= 4 then -- lua/step.lua:110
      do -- lua/step.lua:111
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):7
used = math.max(0, used + amount) -- lua/bucket.lua:44
if used == 0 then full_at = at end -- lua/bucket.lua:45
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):7
local left = -amount -- lua/window.lua:165
do -- lua/window.lua:166
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:166
while left > 0 and place_found < size do -- lua/window.lua:167
    time_found, count_found = read('<dd', place_found, 16) -- lua/window.lua:168
    local back = math.min(left, count_found) -- lua/window.lua:169
    if back > 0 then -- lua/window.lua:170
      count_found, used, left = count_found - back, used - back, left - back -- lua/window.lua:171
      do -- lua/window.lua:172
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:172
    end -- lua/window.lua:173
    place_found = place_found + 16 -- lua/window.lua:174
  end -- lua/window.lua:175
local owed, back = left, math.min(left, newest) -- lua/window.lua:176
newest, left = newest - back, left - back -- lua/window.lua:177
if left > 0 and head < size then -- lua/window.lua:178
    local live = paged and call('GETRANGE', key, as_text(head), '-1') or bytes:sub(head - from + 1) -- lua/window.lua:180
    local length, last = #live, '' -- lua/window.lua:181
    while left > 0 and length > 0 do -- lua/window.lua:182
      length = length - 16 -- lua/window.lua:183
      local time, count = unpack_bytes('<dd', live, length + 1) -- lua/window.lua:184
      if count > left then last = pack('<dd', time, count - left) end -- lua/window.lua:185
      left = left - math.min(left, count) -- lua/window.lua:186
    end -- lua/window.lua:187
    bytes = live:sub(1, length) .. last -- lua/window.lua:188
    from, size, paged, expires = head, head + #bytes, false, 0 -- lua/window.lua:189
    if bytes == '' then do -- lua/window.lua:190
if size > 42 then -- lua/counter.lua:64
    bytes, from, head, size, paged, expires = '', 42, 42, 42, false, 0 -- lua/counter.lua:65
  end -- lua/counter.lua:66
end end -- lua/window.lua:190
  end -- lua/window.lua:191
used = used - (owed - left) -- lua/window.lua:192
do -- lua/window.lua:193
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end -- lua/window.lua:193
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):7
if -amount > used and charged_at >= period_start then since = now end -- lua/quota.lua:92
do -- lua/quota.lua:93
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:93
end end -- scripts/lua/build.ts(dispatch):7
end -- lua/step.lua:111
    elseif charged_at >= since or is_quota then -- lua/step.lua:112
      do -- lua/step.lua:113
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= full_at then used = math.max(0, used + amount) end -- lua/bucket.lua:49
if used == 0 then full_at = at end -- lua/bucket.lua:50
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):6
if newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:197
    local back = math.min(-amount, newest) -- lua/window.lua:198
    newest, used = newest - back, used - back -- lua/window.lua:199
  else -- lua/window.lua:200
    do -- lua/window.lua:201
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:201
    if time_found then -- lua/window.lua:202
      local back = math.min(-amount, count_found) -- lua/window.lua:203
      count_found, used = count_found - back, used - back -- lua/window.lua:204
      do -- lua/window.lua:205
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:205
      if place_found == head then do -- lua/window.lua:206
while head < size do -- lua/window.lua:75
    local time, count = read('<dd', head, 16) -- lua/window.lua:76
    if not time then break end -- lua/window.lua:77
    oldest = time -- lua/window.lua:78
    if count > 0 and (aligned and ((slot_ms and time / slot_ms - time / slot_ms % 1 or time) + 1) * per or time + per) > now then break end -- lua/window.lua:79
    used, head = used - count, head + 16 -- lua/window.lua:80
  end -- lua/window.lua:81
end end -- lua/window.lua:206
    end -- lua/window.lua:207
  end -- lua/window.lua:208
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):6
if charged_at >= since or charged_at < period_start then do -- lua/quota.lua:88
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end end -- lua/quota.lua:88
end end -- scripts/lua/build.ts(dispatch):6
end -- lua/step.lua:113
    end -- lua/step.lua:114
  elseif amount > 0 then -- lua/step.lua:115
    local past, used_before = operation >= 4, used -- lua/step.lua:116
    charged_at = past and now - argument or operation == 2 and now + postdate or now -- lua/step.lua:117
    if is_quota and operation == 3 and argument > 0 and argument < now then charged_at = argument end -- lua/step.lua:118
    if past or charged_at < at then -- lua/step.lua:119
      do -- lua/step.lua:120
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):5
local left = amount - (math.max(0, full_at - charged_at) * rate) / per -- lua/bucket.lua:36
if left > 0 and used < full then -- lua/bucket.lua:37
    if used == 0 then full_at = charged_at end -- lua/bucket.lua:38
    used = math.min(full, used + left) -- lua/bucket.lua:39
  end -- lua/bucket.lua:40
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):5
if (aligned and ((slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) + 1) * per or charged_at + per) > now then -- lua/window.lua:145
    if charged_at >= at or newest > 0 and (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) == (slot_ms and at / slot_ms - at / slot_ms % 1 or at) then -- lua/window.lua:146
      charged_at = math.max(charged_at, at) -- lua/window.lua:147
      do -- lua/window.lua:148
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end -- lua/window.lua:148
    else -- lua/window.lua:149
      do -- lua/window.lua:150
if size == 1e15 then size = call('STRLEN', key) end -- lua/window.lua:111
local charged_in, low, high = (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at), head, size -- lua/window.lua:112
while low < high do -- lua/window.lua:113
    local middle = low + 16 * math.floor((high - low) / (2 * 16)) -- lua/window.lua:114
    local time = read('<dd', middle, 16) -- lua/window.lua:115
    if (slot_ms and time / slot_ms - time / slot_ms % 1 or time) < charged_in then low = middle + 16 else high = middle end -- lua/window.lua:116
  end -- lua/window.lua:117
place_found, time_found, count_found = low, read('<dd', low, 16) -- lua/window.lua:118
if time_found and (slot_ms and time_found / slot_ms - time_found / slot_ms % 1 or time_found) ~= charged_in then time_found = nil end -- lua/window.lua:119
end -- lua/window.lua:150
      if time_found then -- lua/window.lua:151
        local next_time = read('<dd', place_found + 16, 16) or at -- lua/window.lua:152
        time_found, count_found = math.max(time_found, math.min(charged_at, next_time)), count_found + amount -- lua/window.lua:153
        do -- lua/window.lua:154
local entry = pack('<dd', time_found, count_found) -- lua/window.lua:124
if paged then -- lua/window.lua:125
    call('SETRANGE', key, place_found, entry) -- lua/window.lua:126
    bytes, from = entry, place_found -- lua/window.lua:127
  else -- lua/window.lua:128
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 16 + 1), 0 -- lua/window.lua:129
  end -- lua/window.lua:130
end -- lua/window.lua:154
      else -- lua/window.lua:155
        do -- lua/window.lua:156
local entry = pack('<dd', charged_at, amount) -- lua/window.lua:134
if paged then -- lua/window.lua:135
    bytes, from = entry .. call('GETRANGE', key, place_found, '-1'), place_found -- lua/window.lua:136
    call('SETRANGE', key, place_found, bytes) -- lua/window.lua:137
  else -- lua/window.lua:138
    bytes, expires = bytes:sub(1, place_found - from) .. entry .. bytes:sub(place_found - from + 1), 0 -- lua/window.lua:139
  end -- lua/window.lua:140
size = size + 16 -- lua/window.lua:141
end -- lua/window.lua:156
      end -- lua/window.lua:157
      if place_found == head then oldest = time_found or charged_at end -- lua/window.lua:158
      used = used + amount -- lua/window.lua:159
    end -- lua/window.lua:160
  end -- lua/window.lua:161
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):5
since = math.min(since, period_start) -- lua/quota.lua:83
do -- lua/quota.lua:84
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:84
end end -- scripts/lua/build.ts(dispatch):5
end -- lua/step.lua:120
    else -- lua/step.lua:121
      do -- lua/step.lua:122
if arithmetic == 0 then do -- scripts/lua/build.ts(dispatch):4
used = used + amount -- lua/bucket.lua:32
end elseif arithmetic == 1 then do -- scripts/lua/build.ts(dispatch):4
if newest > 0 and at ~= charged_at and (slot_ms and at / slot_ms - at / slot_ms % 1 or at) ~= (slot_ms and charged_at / slot_ms - charged_at / slot_ms % 1 or charged_at) then -- lua/window.lua:94
    if paged then -- lua/window.lua:95
      size = call('APPEND', key, pack('<dd', at, newest)) -- lua/window.lua:96
    else -- lua/window.lua:97
      if size == 42 then oldest = at end -- lua/window.lua:98
      bytes, size, expires = bytes .. pack('<dd', at, newest), size + 16, 0 -- lua/window.lua:99
    end -- lua/window.lua:100
    newest = 0 -- lua/window.lua:101
  end -- lua/window.lua:102
at, newest, used = charged_at, newest + amount, used + amount -- lua/window.lua:103
end elseif arithmetic == 2 then do -- scripts/lua/build.ts(dispatch):4
do -- lua/quota.lua:79
if charged_at >= period_start then -- lua/quota.lua:69
    used = math.max(0, used + amount) -- lua/quota.lua:70
    if amount > 0 and charged_at > at then at = charged_at end -- lua/quota.lua:71
  elseif charged_at >= period_start - per - 7200000 then -- lua/quota.lua:72
    previous = math.max(0, previous + amount) -- lua/quota.lua:73
    do -- lua/quota.lua:74
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:74
  end -- lua/quota.lua:75
end -- lua/quota.lua:79
end end -- scripts/lua/build.ts(dispatch):4
end -- lua/step.lua:122
    end -- lua/step.lua:123
    if past and used > used_before then -- lua/step.lua:124
      since = math.min(since, now - argument) -- lua/step.lua:125
      if warm_up then capacity = full * (math.min(1, (1 + (2 * (now - since)) / warm_up) / 3)) end -- lua/step.lua:126
    end -- lua/step.lua:127
  end -- lua/step.lua:128
if is_quota then -- lua/step.lua:129
    if amount > 0 and operation == 0 then do -- lua/step.lua:130
local kept = (schedule > wanted_schedule and schedule - schedule % 10000 == wanted_schedule) and schedule or wanted_schedule -- lua/quota.lua:97
if last_limit ~= rate or schedule ~= kept then -- lua/quota.lua:98
    last_limit, schedule = rate, kept -- lua/quota.lua:99
    do -- lua/quota.lua:100
bytes = pack('<dddddd', period_start, period_end, previous, schedule, last_limit, previous_limit) -- lua/quota.lua:30
from, head, size, paged, expires, oldest = 42, 42, 42 + 48, false, 0, period_start -- lua/quota.lua:31
end -- lua/quota.lua:100
  end -- lua/quota.lua:101
end end -- lua/step.lua:130
    if notifies and rate > 0 and used / rate > newest then -- lua/step.lua:131
      note_kind, note_value = 3, newest -- lua/step.lua:132
      do -- lua/step.lua:133
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:133
      if operation == 0 or operation == 5 then newest, told = used / rate, true end -- lua/step.lua:134
    end -- lua/step.lua:135
  end -- lua/step.lua:136
local reset = used > 0 and time_to_free(used) or 0 -- lua/step.lua:137
if amount ~= 0 or told then -- lua/step.lua:138
    within_burst = is_bucket and not varies and used <= full + 1e-9 -- lua/step.lua:139
    keep_until = now + grace + (warm_up and math.max(reset, per + warm_up) or reset) -- lua/step.lua:140
    if is_quota then keep_until = period_end + per + 7200000 + grace end -- lua/step.lua:141
  elseif used > 0 and not keep_until and now + reset > expires * 1000 then -- lua/step.lua:142
    local _, _, stored_expiry = unpack_bytes('<xBI4I4dddd', values[index]) -- lua/step.lua:145
    if now + reset > stored_expiry * 1000 then -- lua/step.lua:146
      call('EXPIRE', key, string.format('%d', math.min(now + grace + reset - clock, 3e12) / 1000 + 2 + lead)) -- lua/step.lua:147
    end -- lua/step.lua:148
  end -- lua/step.lua:149
reply[place - 1] = capacity - used + 1e-9 -- lua/step.lua:150
reply[place] = reset -- lua/step.lua:151
if wait ~= 0 or not fits or operation == 2 then -- lua/step.lua:152
    note_kind, note_value = fits and 1 or 0, operation == 2 and drawn or wait -- lua/step.lua:153
    do -- lua/step.lua:154
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:154
  end -- lua/step.lua:155
if capacity < full then -- lua/step.lua:156
    note_kind, note_value = 2, capacity + 1e-9 -- lua/step.lua:157
    do -- lua/step.lua:158
reply_size = reply_size + 3 -- lua/step.lua:95
reply[reply_size - 2], reply[reply_size - 1], reply[reply_size] = place / 2 - 1, note_kind, note_value -- lua/step.lua:96
end -- lua/step.lua:158
  end -- lua/step.lua:159
end -- lua/shared.lua:52
pending = 0 -- lua/shared.lua:53
if next_use == 0 then -- lua/shared.lua:54
    if keep_until then do -- lua/shared.lua:55
local lasts = keep_until <= expires * 1000 -- lua/counter.lua:94
local mark, signed_since = full_at + newest, within_burst and -since or since -- lua/counter.lua:95
if lasts and size == 42 then -- lua/counter.lua:96
    call('SETRANGE', key, '10', pack('<dddd', used, at, mark, signed_since)) -- lua/counter.lua:97
  elseif paged and head * 2 < size or lasts and not paged then -- lua/counter.lua:98
    if not lasts then -- lua/counter.lua:99
      do -- lua/counter.lua:100
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:100
      call('EXPIRE', key, lifetime) -- lua/counter.lua:101
    end -- lua/counter.lua:102
    call('SETRANGE', key, '0', pack('<BBI4I4ddddd', 1, algorithm, head, expires, used, at, mark, signed_since, oldest)) -- lua/counter.lua:103
  else -- lua/counter.lua:104
    do -- lua/counter.lua:105
local keep = keep_until - clock -- lua/counter.lua:82
if paged then keep = keep * 1.25 end -- lua/counter.lua:84
keep = (keep < 3e12 and keep or 3e12) / 1000 + 2 -- lua/counter.lua:85
local seconds = keep - keep % 1 -- lua/counter.lua:86
lifetime = texts[seconds + lead] or as_text(seconds + lead) -- lua/counter.lua:87
expires = clock / 1000 + seconds - 0.1 -- lua/counter.lua:89
if expires > 4294967295 then expires = 4294967295 end -- lua/counter.lua:90
end -- lua/counter.lua:105
    local value = pack('<BBI4I4dddd', 1, algorithm, 42, expires, used, at, mark, signed_since) -- lua/counter.lua:106
    if head < size then -- lua/counter.lua:107
      value = value .. (paged and call('GETRANGE', key, texts[head] or as_text(head), '-1') or bytes:sub(head - from + 1)) -- lua/counter.lua:108
    end -- lua/counter.lua:109
    call('SETEX', key, lifetime, value) -- lua/counter.lua:110
  end -- lua/counter.lua:111
end end -- lua/shared.lua:55
    current = false -- lua/shared.lua:56
  end -- lua/shared.lua:57
end -- lua/shared.lua:72
  end -- lua/shared.lua:73
held_count, passes = 0, true -- lua/shared.lua:74
end -- lua/shared.lua:87
    end -- lua/shared.lua:88
    if current and next_use ~= 1 then do -- lua/shared.lua:89
parked[current] = { -- lua/shared.lua:19
    key, algorithm, head, expires, used, at, full_at, newest, since, within_burst, oldest, bytes, from, size, paged, -- lua/shared.lua:20
    now, capacity, keep_until, opened_under, pending, -- lua/shared.lua:21
  } -- lua/shared.lua:22
current = false -- lua/shared.lua:23
end end -- lua/shared.lua:89
  end -- lua/shared.lua:90
end -- lua/batch.lua:30
  end -- lua/batch.lua:31
end -- lua/batch.lua:32
local packed = '' -- lua/batch.lua:34
for first = 1, reply_size, 4096 do -- lua/batch.lua:35
  local count = math.min(4096, reply_size - first + 1) -- lua/batch.lua:36
  packed = packed .. pack('<' .. ('d'):rep(count), unpack(reply, first, first + count - 1)) -- lua/batch.lua:37
end -- lua/batch.lua:38
return packed -- lua/batch.lua:39
`;

export const ROSTER_SCRIPT: string = `-- The nodes that count in this database under one namespace. It is a script of its own, which each node runs once a
-- second. KEYS[1] holds JSON: { format, nodes = { [id] = entry } }. ARGV is the caller's id, and its entry as JSON.
-- The reply is the roster as the caller found it.
local FORMAT = 1
local KEEP_SECONDS = 10

local stored = redis.call('GET', KEYS[1])
local readable, roster = pcall(cjson.decode, stored or '')
if not (readable and type(roster) == 'table' and roster.format) then
  stored, roster = false, { format = FORMAT, nodes = {} }
end
if roster.format ~= FORMAT then
  return stored
end

local now = tonumber(redis.call('TIME')[1])
for id, entry in pairs(roster.nodes) do
  -- The clock may have stepped either way.
  if math.abs(now - entry.at) > KEEP_SECONDS then
    roster.nodes[id] = nil
  end
end
local own = cjson.decode(ARGV[2])
own.at = now
roster.nodes[ARGV[1]] = own
redis.call('SETEX', KEYS[1], KEEP_SECONDS, cjson.encode(roster))
return stored
`;

export const HISTORY_SCRIPT: string = `-- Stores one record of history. It is a script of its own. ARGV is the value and its life in seconds, and may go on
-- with the header that the present value must have, which is empty for none. The reply is 1 if it was stored.
local HEADER_BYTES = 9

if ARGV[3] and redis.call('GETRANGE', KEYS[1], 0, HEADER_BYTES - 1) ~= ARGV[3] then
  return 0
end
redis.call('SETEX', KEYS[1], ARGV[2], ARGV[1])
return 1
`;

export const EXPIRE_SCRIPT: string = `-- Gives each of KEYS the life in seconds that ARGV has for it, and deletes those with none. It is a script of its own.
for i, key in ipairs(KEYS) do
  redis.call('EXPIRE', key, ARGV[i])
end
`;

export const COMMANDS_SCRIPT: string = `-- Tries each command that the other scripts use, and replies with those that Redis refuses. Some of them run only for
-- certain calls, and Redis's own error does not always name them. It is a script of its own. KEYS[1] is a scratch key,
-- which the last command deletes.
local key = KEYS[1]
local tries = {
  { 'TIME' },
  { 'SETEX', key, 1, '' },
  { 'APPEND', key, '' },
  { 'SETRANGE', key, 0, '' },
  { 'GET', key },
  { 'MGET', key },
  { 'GETRANGE', key, 0, 0 },
  { 'STRLEN', key },
  { 'EXPIRE', key, 0 },
}
local refused = {}
for _, try in ipairs(tries) do
  local reply = redis.pcall(unpack(try))
  local fault = type(reply) == 'table' and reply.err or ''
  -- The words differ between versions. Other errors, such as a full Redis's, are the store's to report.
  if fault:find("can't run") or fault:find('permission') or fault:find('Unknown .* command') then
    refused[#refused + 1] = try[1]
  end
end
return refused
`;
