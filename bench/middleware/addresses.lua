-- For wrk: requests from 100,000 addresses in turn, as a proxy in front would pass them on.
local COUNT = 100000
local sent = 0

function init()
  math.randomseed(os.time())
  sent = math.random(COUNT)
end

function request()
  sent = (sent + 1) % COUNT
  local address = string.format('100.%d.%d.%d', 64 + math.floor(sent / 65536), math.floor(sent / 256) % 256, sent % 256)
  return 'GET / HTTP/1.1\r\nHost: bench\r\nX-Forwarded-For: ' .. address .. '\r\n\r\n'
end
