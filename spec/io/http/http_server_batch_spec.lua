-- Responses that are ready in one turn. Virtual time stands still, so all but the last are held.
local command = require "spec.support.command"
local lull = require "lull"
local web = require "spec.support.web"

local CLIENTS = 8

local function get(target)
  return ("GET %s HTTP/1.1\r\n\r\n"):format(target)
end

-- Gives clients that have each had one answer, for `<close>`.
local function connect_all(server)
  local clients = {}
  for index = 1, CLIENTS do
    clients[index] = web.connect(server, get "/warm")
    assert.equal(200, web.read_response(clients[index]).status)
  end
  return setmetatable(clients, {
    __close = function()
      for _, client in ipairs(clients) do
        client:close()
      end
    end,
  })
end

local function ask_all(clients)
  for index, client in ipairs(clients) do
    assert(client:write(get("/" .. index)))
  end
end

local function expect_answers(clients)
  for index, client in ipairs(clients) do
    assert.equal("/" .. index, web.read_response(client).body)
  end
end

-- A handler that lets all the clients' requests go on in one turn, and then calls `after`.
local function together(after)
  local arrived, go = 0, lull.event()
  return function(request)
    if request.path == "/warm" then return 200 end
    arrived = arrived + 1
    if arrived == CLIENTS then go:set() end
    go:wait()
    if after then after(request) end
    return 200, request.path
  end
end

describe("responses that are ready together #virtual", function()
  it("each reach their own client, round after round", function()
    local server <close> = web.serve(together())
    local clients <close> = connect_all(server)
    for _ = 1, 3 do
      ask_all(clients)
      expect_answers(clients)
    end
  end)

  it("stay ahead of the answers to pipelined requests, and of the end", function()
    local server <close> = web.serve(together())
    local clients <close> = connect_all(server)
    for index, client in ipairs(clients) do
      assert(client:write(get("/" .. index), index % 2 == 0 and get "/next" or ""))
      client:shutdown()
    end
    expect_answers(clients)
    for index, client in ipairs(clients) do
      if index % 2 == 0 then assert.equal("/next", web.read_response(client).body) end
      assert.is_nil(web.read_response(client))
    end
  end)

  for name, stop in pairs {
    ["cancels the server"] = function(server)
      server.task:cancel()
    end,
    ["closes the listener"] = function(server)
      server.listener:close()
    end,
  } do
    it("are sent though the last handler " .. name, function()
      local server, left = nil, CLIENTS
      server = web.serve(together(function()
        left = left - 1
        if left == 0 then stop(server) end
      end))
      local _ <close> = server
      local clients <close> = connect_all(server)
      ask_all(clients)
      expect_answers(clients)
    end)
  end

  it("wait for a client that is slow to read, and lose nothing", function()
    local body, count, served = ("x"):rep(4000), 3000, 0
    local server <close> = web.serve(function()
      served = served + 1
      lull.spawn(lull.sleep, 0) -- so that another task is ready
      return 200, body
    end)
    local client <close> = web.connect(server)
    local asker = lull.spawn(function()
      for _ = 1, count do
        assert(client:write(get "/"))
        lull.sleep(0)
        lull.sleep(0)
      end
    end)
    asker:await()
    for _ = 1, count do
      assert.is_true(web.read_response(client).body == body)
    end
    assert.equal(count, served)
  end)
end)

describe("a response that is held", function()
  -- `cat` ends only when curl has.
  local function output_of(program)
    local source = [[
      local lull, web = require "lull", require "spec.support.web"
      local function main()
        local arrived, go = lull.event(), lull.event()
        local server = web.serve(function()
          arrived:set()
          go:wait()
          return 200, "sent"
        end, { idle = math.huge })
        local _curl = io.popen("curl -s " .. server.url, "w")
        arrived:wait()
        lull.spawn(function()
          go:wait()
          os.exit(0)
        end)
        lull.sleep(0)
        go:set()
        server.task:await()
      end
      main()
    ]]
    return command.shell(program .. " - | cat", source).stdout
  end

  it("is sent though another task calls os.exit in the same turn", function()
    assert.equal("sent", output_of(command.quote(command.lull) .. " --virtual-time"))
  end)
end)
