-- Two HAProxy actions. weir-ask asks a Weir node about a request, and sends its refusal. weir-headers gives the
-- application's response the rate limit headers. HAProxy's own HTTP client is not used: it asks again after a timeout,
-- which would charge a request twice.

local LIMIT_HEADERS = {
  "ratelimit", "ratelimit-policy", "retry-after", "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset",
}
local NOT_PASSED_ON = {
  "connection", "content-length", "expect", "host", "keep-alive", "te", "transfer-encoding", "upgrade",
  "x-forwarded-host", "x-forwarded-method", "x-forwarded-uri",
}
-- A refusal comes as a 403 with its true status in a header, so a 5xx is always an outage.
local PASSES = { [204] = true, [502] = true, [503] = true, [504] = true }
-- Longer than the timeouts in haproxy.cfg, which are the ones that count.
local SOCKET_TIMEOUT_SECONDS = 60

local function question(txn)
  local headers = txn.http:req_get_headers()
  for _, name in ipairs(NOT_PASSED_ON) do headers[name] = nil end
  local lines = { "GET / HTTP/1.1", "host: localhost", "connection: close" }
  for name, values in pairs(headers) do
    for i = 0, #values do lines[#lines + 1] = name .. ": " .. values[i] end
  end
  lines[#lines + 1] = "x-forwarded-for: " .. (txn.f:src() or "unknown")
  lines[#lines + 1] = "x-forwarded-host: " .. txn.sf:req_fhdr("host")
  lines[#lines + 1] = "x-forwarded-method: " .. txn.sf:method()
  lines[#lines + 1] = "x-forwarded-uri: " .. (txn.f:pathq() or "/")
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

-- Gives the answer's status, headers and body.
local function ask(address, text)
  local socket = core.tcp()
  socket:settimeout(SOCKET_TIMEOUT_SECONDS)
  assert(socket:connect(address))
  socket:send(text)
  local status = assert(tonumber(assert(socket:receive("*l")):match("^HTTP/%S+ (%d+)")))
  local headers = {}
  while true do
    local name, value = assert(socket:receive("*l")):match("^([^:]+): *(.*)")
    if not name then break end
    headers[name:lower()] = value
  end
  local length = tonumber(headers["content-length"]) or 0
  local body = length > 0 and socket:receive(length) or ""
  socket:close()
  return status, headers, body
end

core.register_action("weir-ask", { "http-req" }, function(txn, address)
  local status, headers, body = ask(address, question(txn))
  if PASSES[status] then
    for _, name in ipairs(LIMIT_HEADERS) do
      if headers[name] then txn:set_var("txn.weir_" .. name:gsub("-", "_"), headers[name]) end
    end
    txn:set_var("txn.weir_passes", true)
    return
  end
  local content_type = headers["content-type"]
  if headers["weir-status"] then
    status, body, content_type = tonumber(headers["weir-status"]), headers["weir-message"] .. "\n", nil
  end
  local reply = txn:reply({ status = status, body = body })
  reply:add_header("content-type", content_type or "text/plain; charset=utf-8")
  for _, name in ipairs(LIMIT_HEADERS) do
    if headers[name] then reply:add_header(name, headers[name]) end
  end
  txn:done(reply)
end, 1)

core.register_action("weir-headers", { "http-res" }, function(txn)
  for _, name in ipairs(LIMIT_HEADERS) do
    local value = txn:get_var("txn.weir_" .. name:gsub("-", "_"))
    if value then txn.http:res_set_header(name, value) end
  end
end)
