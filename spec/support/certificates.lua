-- Certificates for specs of TLS, made with the openssl command in a folder of their own.
--
--   local made <close> = certificates.make()
--   made.ca                          the authority's certificate
--   made.server.cert, .key           for localhost, 127.0.0.1 and ::1
--   made.client, made.wrong_host, made.expired, made.untrusted     the same pair of paths
--
-- Each pair is made when it is first used.
local command = require "spec.support.command"

local certificates = {}

local NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
local LOOPBACK = "DNS:localhost,IP:127.0.0.1,IP:::1"
local SIGNED = "-CA ca.pem -CAkey ca.key"

local KINDS = {
  server = { names = LOOPBACK, days = 2, signer = SIGNED },
  client = { names = "DNS:client.test", days = 2, signer = SIGNED },
  wrong_host = { names = "DNS:elsewhere.test", days = 2, signer = SIGNED },
  expired = { names = LOOPBACK, days = -1, signer = SIGNED },
  untrusted = { names = LOOPBACK, days = 2, signer = "-key untrusted.key" },
}

local function run_in(folder, line)
  local result = command.shell(("cd %s && %s"):format(command.quote(folder.path), line))
  assert(result.code == 0, result.stderr)
end

local function issue(folder, name, kind)
  local subject = ("-subj /CN=%s -addext subjectAltName=%s"):format(name, kind.names)
  local request = ("openssl req -new %s -keyout %s.key %s"):format(NEW_KEY, name, subject)
  local sign = ("openssl x509 -req -copy_extensions copy -days %d %s"):format(
    kind.days,
    kind.signer
  )
  run_in(folder, ("%s -out request && %s -in request -out %s.pem"):format(request, sign, name))
  return { cert = folder / (name .. ".pem"), key = folder / (name .. ".key") }
end

-- The result removes its folder on `made:close()`, or as a `<close>` variable.
function certificates.make()
  local folder = command.folder()
  run_in(
    folder,
    ("openssl req -x509 %s -keyout ca.key -out ca.pem -subj /CN=authority -days 2"):format(NEW_KEY)
  )
  local function close()
    local _ <close> = folder
  end
  return setmetatable({ ca = folder / "ca.pem", close = close }, {
    __close = close,
    __index = function(made, name)
      made[name] = KINDS[name] and issue(folder, name, KINDS[name])
      return rawget(made, name)
    end,
  })
end

return certificates
