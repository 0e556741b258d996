# The rules that the tests run weir with. Between them they have every setting, and meet every obstacle.

rule "orders" {
  match      = "orders:*"
  databases  = [0]
  maxlen     = 5
  exact      = true
  references = "keepref"
  annotate   = true
}

rule "shadowed" {
  match  = "*:shadowed"
  maxlen = 1000
}

rule "logs" {
  match         = "logs:*"
  max_age       = "1h"
  limit         = 0
  producer_trim = "stricter"
}

rule "jobs" {
  match           = "jobs:*"
  maxlen          = 2
  exact           = true
  protect_unacked = true
  hard_maxlen     = 1000
}

rule "watched" {
  match  = "watched:*"
  maxlen = 2
  mode   = "observe"
}

rule "idle" {
  match       = "idle:*"
  expire_idle = "1h"
  max_bytes   = "1MiB"
}

rule "archive" {
  match = "archive:*"
  minid = "1700000000000-0"
}

rule "audit" {
  match  = "audit:*"
  exempt = true
}
