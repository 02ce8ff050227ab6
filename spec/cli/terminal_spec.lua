local command = require "spec.support.command"
local live = require "spec.support.live"
local open_terminal = require "spec.support.terminal"

local lull = command.quote(command.lull)

local function open_repl(line)
  local terminal = open_terminal(line or lull)
  terminal:expect "\n>$"
  return terminal
end

-- As a terminal does it: with CR for LF, and with marks only if the program has asked for them.
local function paste(terminal, text)
  command.write_file(terminal.folder / "clipboard", text)
  terminal:tmux("load-buffer", terminal.folder / "clipboard")
  terminal:tmux("paste-buffer", "-p")
end

-- Starts a task that runs `code` each time that the returned function is called.
local function on_cue(terminal, code)
  terminal:enter "cue = os.getenv 'HOME' .. '/cue'"
  terminal:enter "function await() repeat lull.sleep(0.01) until os.remove(cue) end"
  terminal:enter(("function act() %s end"):format(code))
  terminal:enter "task = lull.spawn(function() while true do await() act() end end)"
  return function()
    command.write_file(terminal.folder / "cue", "")
  end
end

describe("the REPL on a terminal", function()
  it("edits the line, also in UTF-8, and leaves the program's locale alone", function()
    local terminal <close> = open_repl("LC_ALL=C " .. lull)
    terminal:type '"привет 世界"'
    terminal:press("Left", "BSpace", "Home", "Right", "DC", "End")
    terminal:type ", os.setlocale()\r"
    terminal:expect '> "ривет 世", os.setlocale%(%)\nривет 世%s+C\n>$'
  end)

  it("takes several lines, typed or pasted", function()
    local terminal <close> = open_repl()
    terminal:type "function f()\r\treturn 6 * 7\rend\rf()\r"
    terminal:expect "42\n>$"
  end)

  it("takes a paste whole and as written, and runs it on Enter", function()
    local terminal <close> = open_repl()
    paste(terminal, "text = [[é\n\tb\n\n]]\nprint(#text, text:byte(3, -1))\n")
    assert.no.matches("10", terminal:expect "%-1%)%)$")
    terminal:press "Enter"
    terminal:expect "\n7%s+10%s+9%s+98%s+10%s+10\n>$"
  end)

  it("takes a paste with CRLF into the middle of a line", function()
    local terminal <close> = open_repl()
    terminal:type "#[[]]\2\2\27[200~a\r\n\r\nb\27[201~c\r"
    terminal:expect "\n5\n>$"
  end)

  it("takes a paste that is longer than the screen", function()
    local terminal <close> = open_repl()
    paste(terminal, "n = 0\n" .. ("\tn = n + 1 -- a line\n"):rep(2000) .. "print('n is ' .. n)")
    terminal:press "Enter"
    terminal:expect "\nn is 2000\n>$"
  end)

  it("drops a paste that never ends on Ctrl-C, and asks for marks only at the prompt", function()
    local terminal <close> = open_repl(lull .. " --slow 0")
    terminal:type "1 +\27[200~"
    terminal:expect "> 1 %+$"
    terminal:press "C-c"
    terminal:expect "%^C\n>$"
    terminal:type "print 'go' print(#io.read())\r"
    terminal:expect "\ngo$"
    paste(terminal, "abc\n")
    terminal:expect "\n3\n>$"
  end)

  it("brings a paste back from the history as one entry, also in a later session", function()
    local terminal <close> = open_repl(lull .. "; " .. lull)
    paste(terminal, "print(\n\n\t6 * 7)")
    terminal:press "Enter"
    terminal:expect "\n42\n>$"
    terminal:press("Up", "Enter")
    terminal:expect "\n42\n.*\n42\n>$"
    terminal:press "C-d"
    terminal:expect "leave.*leave.\n>$"
    terminal:press("Up", "Enter")
    terminal:expect "leave.*leave.\n> print%(\n\n +6 %* 7%)\n42\n>$"
    local history = command.read_file(terminal.folder / "state/lull/history")
    assert.equal("print(\n\f\n\f\t6 * 7)\n", history)
  end)

  it("loads a history of plain lines whole, whatever they hold", function()
    local entries = { "'a\\nb\\\\'", "x = 'c\\", "  -- indented", "#'é'", "do", "end" }
    local text = table.concat(entries, "\n") .. "\n"
    local prepare = "mkdir -p ~/state/lull; printf %%s %s >~/state/lull/history; "
    local terminal <close> = open_repl(prepare:format(command.quote(text)) .. lull)
    for index = #entries, 1, -1 do
      terminal:press "Up"
      terminal:expect("leave.\n> " .. entries[index]:gsub("%p", "%%%0") .. "$")
    end
    assert.equal(text, command.read_file(terminal.folder / "state/lull/history"))
  end)

  it("prints a task's output above the line being typed, however long that is", function()
    local terminal <close> = open_repl()
    local cue = on_cue(terminal, "print 'tick' io.stderr:write('to', 'ck')")
    local long = ("x"):rep(75)
    terminal:type("#'" .. long .. "yyy")
    terminal:expect "\nyy$"
    cue()
    terminal:expect("end%)\ntick\ntock\n> #'" .. long .. "y\nyy$")
    terminal:type "'\r"
    terminal:expect "yy'\n78\n>$"
  end)

  it("keeps the loop going after a lone Escape or half a character", function()
    local terminal <close> = open_repl()
    local cue = on_cue(terminal, "print 'tick'")
    terminal:type "\27"
    cue()
    terminal:expect "end%)\ntick\n>$"
    terminal:type "b'\xC3"
    cue()
    terminal:expect "tick\ntick\n> '$"
    terminal:type "\xA9'\r"
    terminal:expect "\né\n>$"
  end)

  it("starts the prompt on a row of its own", function()
    local terminal <close> = open_repl()
    terminal:enter("io.write 'partial';", "partial")
  end)

  for name, code in pairs { ["a wait"] = "lull.sleep(600)", ["a loop"] = live.spin } do
    it("ends " .. name .. " on Ctrl-C, with the other tasks alive", function()
      local terminal <close> = open_repl(lull .. " --slow 0")
      local cue = on_cue(terminal, "print 'tick'")
      for round = 1, 2 do
        terminal:type(("print('round ' .. %d) %s\r"):format(round, code))
        terminal:expect("round " .. round .. "$")
        terminal:press "C-c"
        terminal:expect("round " .. round .. "\n.*the line was cancelled\n>$")
      end
      cue()
      terminal:expect "tick\n>$"
    end)
  end

  it("drops what is typed on Ctrl-C, as often as it is pressed", function()
    local terminal <close> = open_repl()
    terminal:enter "do"
    for _, word in ipairs { "one", "two", "three" } do
      terminal:type(word)
      terminal:expect(word .. "$")
      terminal:press "C-c"
      terminal:expect(word .. "%^C\n>$")
    end
    terminal:enter("1 + 1", "2")
  end)

  it("gets the prompt back from a spawned task that never waits", function()
    local terminal <close> = open_repl(lull .. " --slow 0")
    on_cue(terminal, "print 'spinning' " .. live.spin)()
    terminal:expect "\nspinning\n>$"
    terminal:press "C-c"
    terminal:expect "%^C\n>$"
    terminal:enter("task:status()", "cancelled")
  end)

  it("on Ctrl-D cancels the tasks, lets them clean up, and restores the terminal", function()
    local terminal <close> = open_repl()
    terminal:enter "function bye() lull.sleep(0.01) print 'cleaned up' end"
    terminal:enter "function f() local _ <close> = lull.defer(bye) lull.sleep(600) end"
    terminal:enter "task = lull.spawn(f)"
    terminal:press "C-d"
    terminal:expect "\ncleaned up\n%[exit 0, modes kept%]$"
  end)

  for code, status in pairs {
    ["os.exit(3)"] = 3,
    ["os.exit(4, true)"] = 4,
    ["lull.exit(5)"] = 5,
    ["io.popen 'kill $PPID':close()"] = 143,
  } do
    it("restores the terminal when a task calls " .. code, function()
      local terminal <close> = open_repl()
      on_cue(terminal, "print 'last words' " .. code)()
      terminal:expect("\nlast words\n.*%[exit " .. status .. ", modes kept%]$")
    end)
  end

  it("stops on Ctrl-Z, and goes on with the line after fg", function()
    local terminal <close> = open_terminal "PS1='$ ' bash --norc -i"
    terminal:expect "%$$"
    terminal:type(lull .. "\r")
    terminal:expect "\n>$"
    terminal:type "6 * \26"
    terminal:expect "Stopped.*\n%$$"
    terminal:type "fg\r"
    terminal:expect "\n> 6 %*$"
    terminal:type "8\b7\r"
    terminal:expect "> 6 %* 7\n42\n>$"
  end)

  it("completes globals, locals, fields, methods and commands", function()
    local terminal <close> = open_repl()
    terminal:enter "local queue, text = lull.queue(), 'a'"
    for typed, completed in pairs {
      ["print(setmeta"] = "print%(setmetatable",
      ["'a'..que"] = "'a'%.%.queue",
      ["lull.gather_s"] = "lull.gather_settled",
      ["package.loaded.string.rev"] = "package.loaded.string.reverse",
      ["queue:task_"] = "queue:task_done",
      ["text:up"] = "text:upper",
      [".ta"] = ".tasks",
    } do
      terminal:type("\21" .. typed .. "\t")
      terminal:expect("\n> " .. completed .. "$")
    end
    terminal:type "\21queue:tr\t\t"
    terminal:expect "\n> queue:try_\ntry_get  try_put\n> queue:try_$"
  end)

  it("keeps its history in the XDG state folder, as plain lines", function()
    local terminal <close> = open_repl(lull .. "; " .. lull)
    terminal:enter("'один two'", "один two")
    terminal:enter("2 + 2", "4")
    terminal:press "C-d"
    terminal:expect "Ctrl%-D.*Ctrl%-D.*\n>$"
    local path = terminal.folder / "state/lull/history"
    assert.equal("'один two'\n2 + 2\n", command.read_file(path))
    assert.equal("700\n", command.run({ "stat", "-c%a", terminal.folder / "state/lull" }).stdout)
    terminal:press("Up", "Up", "Enter")
    terminal:expect "leave.\n> 'один two'\nодин two\n>$"
  end)

  it("reads a history that an editor has saved, and cuts a long one back", function()
    local prepare = [[mkdir -p ~/state/lull; (printf '\xef\xbb\xbf'; seq -f $'%g\r' 2500)]]
    local terminal <close> = open_repl(prepare .. " >~/state/lull/history; " .. lull)
    terminal:press("Up", "Up", "Enter")
    terminal:expect "> 2499\n2499\n>$"
    assert.matches(
      "^1501\n.*\n2500\n2499\n$",
      command.read_file(terminal.folder / "state/lull/history")
    )
  end)

  it("says once that it cannot keep the history, and goes on", function()
    local terminal <close> = open_repl("touch ~/state; " .. lull)
    terminal:enter("1", "lull: cannot keep the history: .*\n1")
    terminal:enter("2", "2")
  end)

  it("reads plain lines on a dumb terminal", function()
    local terminal <close> = open_repl("TERM=dumb " .. lull)
    terminal:enter("6 * 7", "42")
    terminal:press "C-d"
    terminal:expect "%[exit 0, modes kept%]$"
  end)
end)

describe("--explore on a terminal", function()
  it("shows progress below the output, and erases it at the end", function()
    local code = "print 'a' while not io.open(os.getenv 'HOME' .. '/go') do end"
    local terminal <close> =
      open_terminal(lull .. " --slow 0 --explore 2 -e " .. command.quote(code))
    terminal:expect "^a\nexploring: seed 1 of 2$"
    command.write_file(terminal.folder / "go", "")
    terminal:expect "^a\na\nlull: 2 seeds passed\n%[exit 0, modes kept%]$"
  end)

  it("stops on Ctrl-C, and blames no seed", function()
    local terminal <close> = open_terminal(lull .. " --explore 1000000000 -e ''")
    terminal:expect "exploring: seed %d%d+ of"
    terminal:press "C-c"
    terminal:expect "^lull: stopped at seed %d+ of 1000000000\n%[exit 130, modes kept%]$"
  end)
end)
