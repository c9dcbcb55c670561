-- Request script for wrk. The arguments are the key count, whether the keys are skewed, the mean delay between a
-- connection's requests in milliseconds, the path and the body. In the path and the body, KEY is a placeholder for the
-- key.
local requests, request_index, skewed = {}, 0, false

function init(args)
  for i = 1, tonumber(args[1]) do
    local path, body = args[4]:gsub('KEY', 'customer-' .. i), args[5]:gsub('KEY', 'customer-' .. i)
    requests[i] = body == '' and wrk.format('GET', path)
      or wrk.format('POST', path, {Host = wrk.host, ['Content-Type'] = 'application/json'}, body)
  end
  skewed = args[2] == 'true'
  local mean_delay_millis = tonumber(args[3])
  if mean_delay_millis > 0 then
    -- The delay is random, so that the connections do not send their requests simultaneously.
    function delay()
      return math.random() * 2 * mean_delay_millis
    end
  end
end

function request()
  request_index = skewed and math.floor((#requests) ^ math.random()) or request_index % #requests + 1
  return requests[request_index]
end

function done(summary)
  local errors = summary.errors
  io.write(string.format('result %d %d %d %d\n', summary.requests, summary.duration, errors.status,
    errors.connect + errors.write + errors.timeout))
end
