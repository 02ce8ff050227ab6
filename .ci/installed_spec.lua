local lull = require "lull"

it("waits under the installed helper #virtual", function()
  lull.sleep(3600)
  assert.equal(3600, lull.now())
end)
