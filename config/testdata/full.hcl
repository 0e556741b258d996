drain_timeout = "3s"

listen {
  address     = "[::]:6380"
  allow       = ["10.1.2.3/8", "2001:db8::1", "::ffff:192.0.2.0/120"]
  max_clients = 500
  reuse_port  = true
}

listen {
  address = "unix:weir.sock"
}

upstream {
  username = "weir"
  password = env("WEIR_TEST_UNSET", "fallback")
  lanes    = false
  sentinel {
    master    = "main"
    addresses = ["10.0.0.1:26379", "[2001:db8::2]:26379"]
    username  = "watcher"
    password  = "literal"
  }
}

admin {
  address      = ":9380"
  username     = "ops"
  password     = "letmein"
  allow_reload = true
  reuse_port   = true
}

sweeper {
  interval            = "1m"
  commands_per_second = 200
  enabled             = false
}

rule "history" {
  match  = ["metadata:*"]
  exempt = true
}

rule "orders" {
  match         = ["orders:*", "größe:*"]
  databases     = [0, 2]
  maxlen        = 100000
  max_age       = "7d"
  limit         = 0
  producer_trim = "stricter"
  references    = "keepref"
  mode          = "observe"
  annotate      = true
}

rule "jobs" {
  match           = "jobs:*"
  minid           = "1700000000000-5"
  exact           = true
  max_bytes       = "512MiB"
  protect_unacked = true
  hard_maxlen     = 900
  expire_idle     = "2w"

  total_bytes      = "12.5%"
  hard_max_age     = "1w"
  on_full          = "drop"
  expire_consumers = "1h"
  expire_groups    = "1d"
  archive          = true
}
