---@meta

--- Bytes in order, over TCP, TLS, a Unix socket, a pipe, a terminal or a file. A call that fails
--- gives `nil, message, code`: the code is `"EOF"` at the end of input, and `"EBADF"` once the stream
--- is closed. A read that fails or is cancelled leaves its bytes for the next.
---@class lull.Stream
local Stream = {}

--- Waits for some bytes, and gives those that have come.
---@param max? integer The most to give, at least 1.
---@return string? data
---@return string? message
---@return string? code
function Stream:read(max) end

--- Reads exactly `count` bytes.
---@param count integer
---@return string? data
---@return string? message
---@return string? code `"EOF"` if the input ends first.
function Stream:read_exactly(count) end

--- Reads a line, and gives it without its LF or CRLF. An unterminated last line counts.
---@param limit? integer The longest line, in bytes. The default is 1 MiB.
---@return string? line
---@return string? message
---@return string? code `"EMSGSIZE"` past the limit.
function Stream:read_line(limit) end

--- Reads to the end of input, where it gives `""`.
---@param limit? integer The most bytes. By default there is no limit.
---@return string? data
---@return string? message
---@return string? code `"EMSGSIZE"` past the limit.
function Stream:read_all(limit) end

--- An iterator over `read_line`. It ends at the end of input, and raises any other failure.
---@param limit? integer As for `read_line`.
---@return fun(): string? next_line
function Stream:lines(limit) end

--- Writes its arguments as one piece, and waits until the system has taken all of it. Writes of
--- several tasks never mix. A cancelled write is unsent, or stays queued whole.
---@param ... string|number
---@return true? written
---@return string? message
---@return string? code Such as `"EPIPE"` or `"ECONNRESET"`.
function Stream:write(...) end

--- Ends the output after the writes before it, so that the peer reads the end of input. A socket
--- can still be read; any other stream is closed.
---@return true? ended
---@return string? message
---@return string? code
function Stream:shutdown() end

--- Flushes and closes. It fails if written bytes are known to be lost and no other call has said so.
--- Calls that wait on the stream fail, except a write that has begun. In a cancelled scope, or from
--- `<close>` on an error, it drops what is unsent and does not wait. Harmless on a closed stream.
---@return true? closed
---@return string? message
---@return string? code
function Stream:close() end

--- Closes at once and drops what is unsent. A TCP peer sees a reset.
---@return true
function Stream:abort() end

---@class lull.StartTlsOptions: lull.TlsOptions
---@field host? string The name that the server's certificate must have. The default is the host that was connected to.
---@field server? boolean Makes this side the server, which needs `cert`.
---@field alpn? string[] The names of the protocols that this side speaks, the best first.

--- Puts TLS over an open connection of `lull.net`, and verifies the server. Plain bytes that have come
--- and are unread make it fail. If the handshake fails or is cancelled, the stream is closed.
---@param options? lull.StartTlsOptions
---@return lull.Stream? stream The same stream.
---@return string? protocol The one that ALPN chose, if any; or, after a failure, the message.
---@return string? code `"ECERT"` for a refused certificate, and `"ETLS"` for other failures of TLS.
function Stream:start_tls(options) end

--- Moves the position in a file, as `file:seek` does in Lua.
---@param whence? "set"|"cur"|"end" What `offset` counts from. The default is `"cur"`.
---@param offset? integer The default is 0.
---@return integer? position Counted from the start of the file.
---@return string? message
---@return string? code `"ESPIPE"` for any stream but a file.
function Stream:seek(whence, offset) end

--- For a stream of `lull.fs`: waits until the disk has all that was written to the file.
---@return true? synced
---@return string? message
---@return string? code `"EINVAL"` if it is no file.
function Stream:sync() end

--- The other end of a socket. For a Unix socket it gives only a path, which is `""` for a client.
---@return string? host
---@return integer|string|nil port Or, after a failure, the message.
---@return string? code `"ENOTSOCK"` for any other stream.
function Stream:peer() end
