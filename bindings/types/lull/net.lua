---@meta lull.net

--- TCP, Unix sockets, TLS and UDP. A call that fails gives `nil, message, code`.
local net = {}

--- Paths of files in PEM form.
---@class lull.TlsOptions
---@field ca? string The authorities to trust. A client's default is the system's. A server that has it requires a certificate of each client.
---@field cert? string This side's certificate, followed by its chain. A server needs one.
---@field key? string The certificate's key, with no passphrase. The default is the file of `cert`.

--- Connects to the first address of `host` that answers. With `tls`, the server's certificate and
--- host name are verified before it returns.
---@param host string A name, or an IPv4 or IPv6 address.
---@param port integer
---@param options? {tls?: boolean|lull.TlsOptions}
---@return lull.Stream? stream
---@return string? message
---@return string? code Such as `"ECONNREFUSED"`; `"ECERT"` for a refused certificate, and `"ETLS"`
--- for other failures of TLS.
function net.connect(host, port, options) end

--- Listens for TCP connections.
---@param host string An address of this machine, or a name for one. `"0.0.0.0"` is all of IPv4, and `"::"` all of both families.
---@param port integer With 0, the system picks one.
---@param options? {tls?: lull.TlsOptions, reuse_port?: boolean} With `reuse_port`, several processes listen on one port and share its connections.
---@return lull.Listener? listener
---@return string? message
---@return string? code Such as `"EADDRINUSE"`.
function net.listen(host, port, options) end

--- Takes over a TCP or Unix socket that the process was given and that is listening already, as
--- under systemd's socket activation. Closing the listener closes the descriptor.
---@param descriptor integer
---@param options? {tls?: lull.TlsOptions}
---@return lull.Listener? listener
---@return string? message
---@return string? code `"EBADF"`, `"ENOTSOCK"`, `"EINVAL"` if it is not listening, or `"EBUSY"` if a listener has it.
function net.listen_descriptor(descriptor, options) end

--- Connects to a Unix socket.
---@param path string
---@return lull.Stream? stream
---@return string? message
---@return string? code
function net.connect_unix(path) end

--- Makes a Unix socket and listens on it. Closing the listener removes the file. A socket that a
--- killed server left there is replaced.
---@param path string
---@return lull.Listener? listener
---@return string? message
---@return string? code `"EADDRINUSE"` if anything else has the path.
function net.listen_unix(path) end

--- Opens a UDP socket.
---@param host string The address to receive on, as for `listen`.
---@param port integer With 0, the system picks one.
---@return lull.Udp? socket
---@return string? message
---@return string? code
function net.udp(host, port) end

--- The IPv4 and IPv6 addresses of a name, in the system's order of preference.
---@param host string
---@return string[]? addresses
---@return string? message
---@return string? code Such as `"EAI_NONAME"`.
function net.resolve(host) end

--- A listening socket.
---@class lull.Listener
---@field port integer Absent for a Unix socket.
local Listener = {}

--- Waits for a connection. With TLS, the handshake is part of the stream's first read or write.
---@return lull.Stream? stream
---@return string? message
---@return string? code `"EBADF"` once the listener is closed.
function Listener:accept() end

---@class lull.ServeOptions
---@field on_error? fun(err: any, stream: lull.Stream) Takes a handler's error in place of the report. It runs in the handler's task, before the stream is closed.
---@field max_connections? integer While this many handlers run, no connection is accepted. By default there is no limit.

--- Calls `handler` with each connection, in a task of its own, and closes the connection when the
--- handler ends. A handler's error is reported and ends that connection only. Returns once the
--- listener is closed and the handlers have ended. Cancelling it cancels them.
---@param handler fun(stream: lull.Stream)
---@param options? lull.ServeOptions
---@return true
function Listener:serve(handler, options) end

--- Stops listening. Connections that were accepted stay open, and a running `serve` still gets those
--- that were waiting to be accepted. Harmless on a closed listener.
---@return true
function Listener:close() end

--- A UDP socket.
---@class lull.Udp
---@field port integer
local Udp = {}

--- Sends one datagram.
---@param data string|number
---@param host string A name is looked up on each call.
---@param port integer
---@return true? sent
---@return string? message
---@return string? code `"EMSGSIZE"` if it is too large for a datagram.
function Udp:send(data, host, port) end

--- Waits for one datagram. Cancelling loses none.
---@return string? data
---@return string host The sender's address; or, after a failure, the message.
---@return integer port The sender's port; or, after a failure, the code.
function Udp:receive() end

--- Closes the socket. Harmless on a closed one.
---@return true
function Udp:close() end

return net
