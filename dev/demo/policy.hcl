sweeper {
  interval = "2s"
}

archive {
  dir         = "archive" # beside this file
  keep        = "1h"
  flush_after = "0s" # so that the story need not wait; the default makes fewer, larger files
}

rule "orders" {
  match       = ["orders:*"]
  maxlen      = 1000
  exact       = true
  archive     = true
  hard_maxlen = 100000
}

rule "clicks" {
  match   = ["clicks:*"]
  max_age = "1m"
}

rule "logs" {
  match  = ["logs:*"]
  maxlen = 500
}

rule "payments" {
  match           = ["payments:*"]
  maxlen          = 200
  protect_unacked = true
  hard_maxlen     = 5000
}

rule "telemetry" {
  match  = ["telemetry:*"]
  maxlen = 300
  mode   = "observe"
}

rule "audit" {
  match  = ["audit:*"]
  exempt = true
}
