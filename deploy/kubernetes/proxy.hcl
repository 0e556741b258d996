# Only the containers of this pod can reach loopback.
listen {
  address = "127.0.0.1:6380"
}

# The login is weir's own: clients still log in as themselves. The Secret is mounted beside this file,
# and weir reads it again when Redis rejects the old password.
upstream {
  address  = env("REDIS_ADDRESS")
  username = "weir"
  password = file("redis-password")
}

# Probes and Prometheus come from outside the pod. The status page stays shut until this block has a username and password.
admin {
  address = "0.0.0.0:9380"
}

# One sweeper is enough for a fleet: only sweeper.yaml sets WEIR_SWEEP.
sweeper {
  enabled = env("WEIR_SWEEP", "false")
}

rule "orders" {
  match  = ["orders:*"]
  maxlen = 100000
  mode   = "observe" # counts and changes nothing; remove the line once "weir plan" shows what you expect
}
