-- Sends each line of the file "tokens" as the Authorization header, in turn.
local requests, last = {}, 0

function init()
  for line in io.lines("tokens") do
    requests[#requests + 1] = wrk.format(nil, nil, {Authorization = line})
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end

-- Requests, failures, and the duration and p99 in nanoseconds.
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("figures: %.0f %.0f %.0f %.0f\n", summary.requests,
    e.connect + e.read + e.write + e.status + e.timeout, summary.duration * 1000, latency:percentile(99) * 1000))
end
