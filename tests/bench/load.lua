-- For wrk: one signed push, again and again, each time with a new random delivery id.
local before, after

function init(args)
  local file = assert(io.open(args[1]))
  local headers = {
    ["Content-Type"] = "application/json",
    ["User-Agent"] = "GitHub-Hookshot/bench",
    ["X-GitHub-Event"] = "push",
    ["X-GitHub-Delivery"] = "NEW-ID",
    ["X-Hub-Signature-256"] = args[2],
  }
  before, after = wrk.format("POST", nil, headers, file:read("*a")):match("^(.-)NEW%-ID(.*)$")
  math.randomseed(tonumber(args[3]))
end

function request()
  local function part() return math.random(0, 0x7fffffff) end
  return before .. string.format("%08x-%08x-%08x-%08x", part(), part(), part(), part()) .. after
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"calls":%d,"seconds":%f,"p99":%f,"failures":%d}', summary.requests, summary.duration / 1e6,
    latency:percentile(99) / 1e3, errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
