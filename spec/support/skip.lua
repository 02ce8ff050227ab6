-- The only way in which a spec may be left out. Each function returns a stand-in for `it`:
--
--   skip.under("address thread", "a sanitizer needs more address space")("fails", function() end)
--   local it_with_ipv6 = skip.without("ipv6", sockets.has_ipv6)
--
-- A test that is left out is pending, and its name says why. scripts/test.sh counts those that were
-- asked for; any other pending test fails .ci/run.
local busted = require "busted"

local skip = {}

local function lists(words, word)
  return (" " .. (words or ""):gsub(",", " ") .. " "):find(" " .. word .. " ", 1, true) ~= nil
end

local function leave_out(note)
  return function(name)
    return busted.pending(("%s [%s]"):format(name, note))
  end
end

local sanitizers = os.getenv "LULL_SANITIZE"
local active = {
  address = lists(sanitizers, "address"),
  thread = lists(sanitizers, "thread"),
  sanitizer = sanitizers ~= nil,
  collector = os.getenv "LULL_EAGER_GC" ~= nil,
}

-- For a test that cannot work in some kinds of run. `modes` holds one or more of the words address,
-- thread, sanitizer (which is either) and collector.
function skip.under(modes, reason)
  assert(type(reason) == "string", "a skip needs a reason")
  local found
  for mode in modes:gmatch "%S+" do
    if active[mode] == nil then error(("there is no mode '%s'"):format(mode), 2) end
    if active[mode] then found = mode end
  end
  return found and leave_out(("skipped under %s: %s"):format(found, reason)) or busted.it
end

-- For a test that needs something of the machine that no package gives, named in one word. Leaving
-- it out counts as asked for only if $LULL_SKIP lists that word.
function skip.without(need, is_present)
  if is_present then return busted.it end
  if lists(os.getenv "LULL_SKIP", need) then return leave_out("skipped without " .. need) end
  return leave_out(("needs %s; LULL_SKIP=%s does without"):format(need, need))
end

-- Whether the pending test of this name was left out on request.
function skip.was_asked(name)
  return name:find " %[skipped %a+ .*%]$" ~= nil
end

return skip
