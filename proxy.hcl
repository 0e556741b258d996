# weir's configuration; docs/configuration.md lists every setting.
# As it stands, it trims only streams whose keys start with "weir:example:".

# Point your applications here instead of at Redis.
listen {
  address = "127.0.0.1:6380"
}

upstream {
  address = "127.0.0.1:6379"

  # For weir's own queries. Clients log in as themselves.
  password = env("WEIR_PASSWORD", "")
}

# The status page, /metrics and health checks.
admin {
  address = "127.0.0.1:9380"
}

# The first rule that matches a key wins. Keys that match none are left alone.
rule "example" {
  match  = ["weir:example:*"]
  maxlen = 10000
}

# `weir survey --draft` proposes rules for your streams. Before you enforce one, see what it would delete with `weir plan`.
#
# rule "orders" {
#   match   = ["orders:*"]
#   max_age = "7d"
#   mode    = "observe" # count, and change nothing
# }

# A sweeper also trims streams that are idle or written from Lua.
#
# sweeper {
#   interval = "30s"
# }
