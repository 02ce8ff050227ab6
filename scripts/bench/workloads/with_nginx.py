"""The server workloads on nginx with its Lua module (LuaJIT), in one process.

Usage: with_nginx.py WORKLOAD ROOT FOLDER
ROOT is where Debian's packages are unpacked, and FOLDER takes the files that nginx writes.
"""
import os
import socket
import sys

HELLO = 'ngx.header.content_type = "text/plain"; ngx.header.content_length = 5; ngx.print("hello")'
API = """
    local json = require "cjson"
    ngx.req.read_body()
    local order, cents, skus = json.decode(ngx.req.get_body_data()), 0, {}
    for i, line in ipairs(order.lines) do cents, skus[i] = cents + line.count * line.cents, line.sku end
    local reply = json.encode { id = order.id, cents = cents, skus = skus }
    ngx.header.content_type = "application/json"; ngx.header.content_length = #reply; ngx.print(reply)"""

workload, root, folder = sys.argv[1:]
handler = {"http": HELLO, "https": HELLO, "api": API}[workload]
identity = os.environ["BENCH_IDENTITY"]
temporary_paths = " ".join(
    f"{kind}_temp_path {kind};" for kind in "client_body proxy fastcgi uwsgi scgi".split()
)

holder = socket.socket()  # keeps a free port ours until nginx has bound it too
holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
holder.bind(("127.0.0.1", 0))
holder.set_inheritable(True)
port = holder.getsockname()[1]

with open(f"{folder}/nginx.conf", "w") as settings:
    settings.write(f"""
        load_module "{root}/usr/lib/nginx/modules/ndk_http_module.so";
        load_module "{root}/usr/lib/nginx/modules/ngx_http_lua_module.so";
        daemon off; master_process off; pid pid; error_log stderr error;
        events {{ }}
        http {{
          lua_package_path "{root}/usr/share/lua/5.1/?.lua;;";
          init_worker_by_lua_block {{ io.write("{port}\\n"); io.flush() }}
          access_log off; keepalive_requests 100000000; {temporary_paths}
          ssl_protocols TLSv1.3; ssl_certificate "{identity}"; ssl_certificate_key "{identity}";
          server {{
            listen 127.0.0.1:{port} {"ssl" if workload == "https" else ""};
            location / {{ content_by_lua_block {{ {handler} }} }}
          }}
        }}""")
os.execv(f"{root}/usr/sbin/nginx", ["nginx", "-e", "stderr", "-p", folder, "-c", settings.name])
