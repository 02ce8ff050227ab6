--- http.metrics: lull.stats() in Prometheus' text format.
local import = ...
local lull = import "lull"

--- Each has the way to its figure, its name and its help. Only a counter's name ends in "_total".
local METRICS = {
  { "tasks", "tasks", "Tasks that have not ended." },
  { "switches", "switches_total", "Steps that tasks have begun." },
  { "timers", "timers", "Sleeps and timeouts that are set." },
  { "blocked", "blocked_total", "Steps that blocked the loop." },
  { "lag.last", "lag_last_seconds", "How late due work last ran." },
  { "lag.max", "lag_max_seconds", "The worst lag of the last minute." },
  { "lag.p50", "lag_p50_seconds", "The median lag of the last minute." },
  { "lag.p99", "lag_p99_seconds", "The 99th percentile of the lag of the last minute." },
  { "threads.size", "threads_size", "Jobs that the thread pools may run at once." },
  { "threads.busy", "threads_busy", "Jobs that are running in the thread pools." },
  { "threads.queued", "threads_queued", "Jobs that wait for a thread." },
}

local CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

local http = {}

function http.metrics()
  local stats, texts = lull.stats(), {}
  for index, metric in ipairs(METRICS) do
    ---@type any
    local figure = stats
    for key in metric[1]:gmatch "[^.]+" do
      figure = figure[key]
    end
    local name = "lull_" .. metric[2]
    local kind = name:find "_total$" and "counter" or "gauge"
    local number = tostring(figure):gsub(",", ".") -- the locale may have a decimal comma
    texts[index] = ("# HELP %s %s\n# TYPE %s %s\n"):format(name, metric[3], name, kind)
      .. ("%s %s\n"):format(name, number)
  end
  return 200, table.concat(texts), { ["content-type"] = CONTENT_TYPE }
end

return http
