-- Stores one record of history. It is a script of its own. ARGV is the value and its life in seconds, and may go on
-- with the header that the present value must have, which is empty for none. The reply is 1 if it was stored.
local HEADER_BYTES = 9

if ARGV[3] and redis.call('GETRANGE', KEYS[1], 0, HEADER_BYTES - 1) ~= ARGV[3] then
  return 0
end
redis.call('SETEX', KEYS[1], ARGV[2], ARGV[1])
return 1
