-- Plays a file of raw requests, each preceded by a line with its length.
-- The twelve @ signs in a request become a number: a new one each time, or one of `cycle`.
local requests, sent, cycle = {}, 0, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    local raw = file:read(tonumber(length))
    local first, last = raw:find("@@@@@@@@@@@@", 1, true)
    requests[#requests + 1] = first and { raw:sub(1, first - 1), raw:sub(last + 1) } or { raw }
  end
  cycle = tonumber(args[2])
end

function request()
  sent = sent + 1
  local parts = requests[sent % #requests + 1]
  return table.concat(parts, string.format("%012d", cycle > 0 and sent % cycle or sent))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "errors": %d, "p50_ms": %f, "p99_ms": %f}\n',
    summary.requests, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
