std = "lua54"
max_line_length = 100
codes = true
exclude_files = { "build", "build-*" }

-- A variable that is only there to be closed is named with a leading underscore.
ignore = { "21./_.*", "4../_" }

files["spec"] = { std = "+busted" }
files[".ci/*_spec.lua"] = { std = "+busted" }

-- Definitions have no bodies, and an annotation cannot be wrapped.
files["bindings/types"] = { ignore = { "212", "241" }, max_comment_line_length = false }
