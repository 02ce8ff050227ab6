--- Compiles Lua modules into one C file: see bindings/modules.h.
--- Usage: lua5.4 embed.lua OUTPUT FOLDER FILE...
local output_path, folder = arg[1], arg[2]

---@param path string
---@param name string
---@return string
local function compile(path, name)
  local file <close> = assert(io.open(path, "rb"))
  return string.dump(assert(load(file:read "a", "=[lull] " .. name, "t")))
end

local arrays, entries = {}, {}
for index = 3, #arg do
  local name = arg[index]:sub(#folder + 2, -#".lua" - 1):gsub("/", ".")
  local bytes = compile(arg[index], name):gsub(".", function(byte)
    return byte:byte() .. ","
  end)
  arrays[#arrays + 1] = ("static const unsigned char chunk%d[] = {%s};\n"):format(index, bytes)
  entries[#entries + 1] = ('{"%s", chunk%d, sizeof chunk%d},\n'):format(name, index, index)
end

local output = assert(io.open(output_path, "w"))
assert(output:write('#include "bindings/modules.h"\n', table.concat(arrays)))
assert(output:write("const EmbeddedChunk embedded_chunks[] = {\n", table.concat(entries)))
assert(output:write "{0}};\n")
assert(output:close())
