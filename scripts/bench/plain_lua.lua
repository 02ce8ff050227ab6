-- Plain Lua under lull, as times its processor time under lua5.4. Exits 1 if a target is missed.
-- Usage: lull scripts/bench/plain_lua.lua
local lull = require "lull"
local process = require "lull.process"

local ROUNDS = 7

---@type { name: string, target: number, code: string }[]
local cases = {
  {
    name = "a long generator",
    target = 1.2,
    code = [[
      for _ in coroutine.wrap(function() for i = 1, 2e6 do coroutine.yield(i) end end) do end]],
  },
  {
    name = "short generators",
    target = 1.2,
    code = [[
      local function three() for i = 1, 3 do coroutine.yield(i) end end
      for _ = 1, 3e5 do for _ in coroutine.wrap(three) do end end]],
  },
  {
    name = "coroutines that fail",
    target = 2.5,
    code = [[
      local function descend(left) if left == 0 then error "no match" end descend(left - 1) end
      for _ = 1, 1e5 do coroutine.resume(coroutine.create(descend), 15) end]],
  },
  { name = "a cached require", target = 1.2, code = [[for _ = 1, 3e6 do require "string" end]] },
  {
    name = "garbage beside a large heap",
    target = 1.2,
    code = [[
      local kept = {}
      for i = 1, 5e5 do kept[i] = { i, tostring(i) } end
      for i = 1, 5e6 do local _ = { i, i } end]],
  },
}

---@param program string
---@param code string
---@return number seconds
local function measure(program, code)
  local timed = ("local start = os.clock() %s print(os.clock() - start)"):format(code)
  return assert(tonumber(assert(process.run { program, "-e", timed }).stdout))
end

local all_met = true
for _, case in ipairs(cases) do
  local ratios = {} ---@type number[]
  for round = 1, ROUNDS do
    ratios[round] = measure(arg[-1], case.code) / measure("lua5.4", case.code)
  end
  table.sort(ratios)
  local median = ratios[ROUNDS // 2 + 1]
  print(("%-28s %.2f times lua5.4 (target %.1f)"):format(case.name, median, case.target))
  all_met = all_met and median <= case.target
end
lull.exit(all_met)
