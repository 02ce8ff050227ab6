--- Compiles Lua modules, and the entries of the REPL's `.help`, into one C file: see
--- bindings/modules.h.
--- Usage, from the root: lua5.4 scripts/embed.lua OUTPUT FOLDER FILE...
package.path = "./?.lua" -- whatever LUA_PATH says
local write_help = require "scripts.help"

local output_path, folder = arg[1], arg[2]

local arrays, entries = {}, {}

---@param name string
---@param source string
local function add(name, source)
  local index = #arrays + 1
  local bytes = string.dump(assert(load(source, "=[lull] " .. name, "t"))):gsub(".", function(byte)
    return byte:byte() .. ","
  end)
  arrays[index] = ("static const unsigned char chunk%d[] = {%s};\n"):format(index, bytes)
  entries[index] = ('{"%s", chunk%d, sizeof chunk%d},\n'):format(name, index, index)
end

for index = 3, #arg do
  local file <close> = assert(io.open(arg[index], "rb"))
  add(arg[index]:sub(#folder + 2, -#".lua" - 1):gsub("/", "."), file:read "a")
end
add("repl.help_entries", write_help "bindings/types")

local output = assert(io.open(output_path, "w"))
assert(output:write('#include "bindings/modules.h"\n', table.concat(arrays)))
assert(output:write("const EmbeddedChunk embedded_chunks[] = {\n", table.concat(entries)))
assert(output:write "{0}};\n")
assert(output:close())
