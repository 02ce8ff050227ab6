--- lull.sqlite. All of it is native but the order of a transaction's steps.
local import = ...
local lull = import "lull"
local native = import "native.sqlite"

--- A cancellation that comes too late to stop the commit is left for the next wait to raise, so
--- that a transaction raises only if it was rolled back.
local function commit(transaction, ...)
  local committed, problem = pcall(native.commit, transaction)
  if not committed and not native.settle(transaction) then error(problem, 0) end
  return ...
end

local function transact(database, fn)
  local transaction <close> = native.new(database)
  native.begin(transaction)
  return commit(transaction, fn(database))
end

function native.Database:transaction(fn)
  native.transaction(self, fn)
  -- The timeout has no limit: it is the scope that tells the transaction's tasks from the others.
  return lull.timeout(nil, transact, self, fn)
end

return { open = native.open, text = native.text, blob = native.blob }
