listen {
  address = "127.0.0.1:6380"
}

upstream {
  address  = "127.0.0.1:6379"
  password = env("WEIR_PASSWORD")
}

sweeper {}

rule "connector-state" {
  match  = "orders:offsets"
  exempt = true
}

rule "orders" {
  match   = ["orders:*", "refunds:*"]
  maxlen  = 100000
  max_age = "7d"
}
