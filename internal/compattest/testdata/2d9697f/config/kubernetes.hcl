# Only the containers of this pod can reach loopback.
listen {
  address = "127.0.0.1:6380"
}

upstream {
  address = env("REDIS_ADDRESS")
}

# Probes and Prometheus come from outside the pod. The status page stays shut until this block has a username and password.
admin {
  address = "0.0.0.0:9380"
}

# One sweeper is enough for a fleet: run one more weir, with the same rules and WEIR_SWEEP=true.
sweeper {
  enabled = env("WEIR_SWEEP", "false")
}

rule "orders" {
  match  = ["orders:*"]
  maxlen = 100000
  mode   = "observe" # counts and changes nothing; remove the line once "weir plan" shows what you expect
}
