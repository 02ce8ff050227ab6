-- Runs every ```lua block of the README and the manual as a whole script, in an empty folder.
local command = require "spec.support.command"

local lull = '"$build/lull"'

-- What a first line of `-- run: NAME` asks for.
local ways = {
  [""] = { program = lull, code = 0 },
  ["fails"] = { program = lull, code = 1 },
  ["--virtual-time"] = { program = lull .. " --virtual-time", code = 0 },
  ["--simulate"] = { program = lull .. " --simulate", code = 0 },
  ["redis"] = { program = lull, code = 0 },
  ["lua5.4"] = { program = "lua5.4", code = 0 },
  ["busted"] = { program = 'lua5.4 "$(command -v busted)" --helper=lull.busted', code = 0 },
}

-- The fenced blocks of a page. One that only blank lines part from the last is that one's `next`.
local function read_blocks(page)
  local blocks, number, open, adjacent = {}, 0, nil, nil
  for line in io.lines(page) do
    number = number + 1
    local indent, language = line:match "^(%s*)```(%w*)"
    if open and language == "" then
      open, adjacent = nil, open
    elseif open then
      open.text = open.text .. line:sub(open.indent + 1) .. "\n"
    elseif language then
      open = { language = language, indent = #indent, line = number, text = "" }
      blocks[#blocks + 1] = open
      if adjacent then adjacent.next = open end
    elseif line:find "%S" then
      adjacent = nil
    end
  end
  assert(not open, page .. " ends inside a block")
  return blocks
end

local function run_example(block)
  local name = block.text:match "^%-%- run: (%S+)" or ""
  local way = assert(ways[name], "no such way to run an example: " .. name)
  local folder <close> = command.folder()
  command.write_file(folder / "example.lua", block.text)
  local server <close> = name == "redis" and require("spec.support.redis").start()
  local setting = server and ("export REDIS_URL=redis://127.0.0.1:%d; "):format(server.port) or ""
  local result = command.shell(
    ("%sbuild=$(realpath %s) && cd %s && mkdir empty && cd empty && exec %s ../example.lua"):format(
      setting,
      command.quote(command.build),
      command.quote(folder.path),
      way.program
    )
  )
  assert.equal(way.code, result.code, result.stdout .. result.stderr)
  if block.next and block.next.language == "output" then
    assert.equal(block.next.text, result.stdout)
  end
end

local function prose_of(page)
  return (command.read_file(page):gsub("```.-```", ""))
end

-- The anchors that GitHub gives the headings. A repeated one gets a number.
local function anchors_of(page)
  local anchors, repeats = {}, {}
  for heading in ("\n" .. prose_of(page)):gmatch "\n#+ ([^\n]+)" do
    local anchor = heading:lower():gsub("[^%w_ -]", ""):gsub(" ", "-")
    anchors[repeats[anchor] and anchor .. "-" .. repeats[anchor] or anchor] = true
    repeats[anchor] = (repeats[anchor] or 0) + 1
  end
  return anchors
end

local function check_links(page)
  local anchors = {}
  for target, anchor in prose_of(page):gmatch "%]%(([^#):]*)#?([^):]*)%)" do
    local path = target == "" and page or page:gsub("[^/]*$", "") .. target
    assert.equal(0, command.run({ "test", "-e", path }).code, "a link leads to no " .. path)
    if anchor ~= "" then
      anchors[path] = anchors[path] or anchors_of(path)
      assert(anchors[path][anchor], ("%s has no heading #%s"):format(path, anchor))
    end
  end
end

for page in command.shell("ls README.md docs/*.md").stdout:gmatch "[^\n]+" do
  describe(page, function()
    it("links only to files and headings that exist", function()
      check_links(page)
    end)

    for _, block in ipairs(read_blocks(page)) do
      -- An example that needs servers is run by a spec that starts them.
      if block.language == "lua" and not block.text:find "^%-%- run: with%-servers" then
        it("has a working example at line " .. block.line, function()
          run_example(block)
        end)
      end
    end
  end)
end
