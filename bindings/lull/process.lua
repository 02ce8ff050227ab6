--- lull.process. `run` is a spawn whose three pipes are served at once.
local import = ...
local lull = import "lull"
local native = import "native.process"

local process = { spawn = native.spawn }

--- A child need not read all of its input, so a write that fails is no failure of the run.
local function feed(stream, input)
  stream:write(input)
  stream:close()
end

local function drain(stream, outputs, name)
  outputs[name] = table.pack(stream:read_all())
  stream:close()
end

local function serve(group, child, input)
  local outputs = {}
  if input then group:spawn(feed, child.stdin, input) end
  group:spawn(drain, child.stderr, outputs, "stderr")
  drain(child.stdout, outputs, "stdout")
  return outputs
end

local function collect(child, input)
  local outputs = lull.group(serve, child, input)
  for _, output in pairs(outputs) do
    if not output[1] then return table.unpack(output, 1, output.n) end
  end
  local result, message, code = child:wait()
  if not result then return nil, message, code end
  result.stdout, result.stderr = outputs.stdout[1], outputs.stderr[1]
  return result
end

--- How much of the end of stderr goes into the message of a failed check.
local QUOTED_BYTES = 1000

--- The last lines of `text`, or the last whole characters of one long line.
---@param text string
---@return string
local function tail(text)
  local ending = string.match(string.sub(text, -QUOTED_BYTES), "^(.*%S)") or ""
  if #text <= QUOTED_BYTES then return ending end
  return "..." .. (string.match(ending, "\n.*") or string.match(ending, "^[\128-\191]*(.*)"))
end

---@param program string
---@param result { code: integer, signal: integer?, stderr: string }
---@return string
local function describe_exit(program, result)
  local how = result.signal and "killed by signal " .. result.signal
    or "exited with code " .. result.code
  local said = tail(result.stderr)
  return program .. ": " .. how .. (said ~= "" and ": " .. said or "")
end

function process.run(argv, options)
  local child, message, code = native.run(argv, options)
  if not child then return nil, message, code end
  -- A run that ends by itself leaves alone what the child has put in the background.
  local result
  local _ <close> = lull.defer(function()
    if not result then child:close() end
  end)
  result, message, code = collect(child, options and options.stdin)
  if not result then return nil, message, code end
  if result.code == 0 or not (options and options.check) then return result end
  return nil, describe_exit(rawget(argv, 1), result), "EXIT"
end

return process
