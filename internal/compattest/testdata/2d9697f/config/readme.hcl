listen   { address = "127.0.0.1:6380" }
upstream { address = "127.0.0.1:6379" }
admin    { address = "127.0.0.1:9380" } # the status page and /metrics
sweeper  {}

rule "events" {
  match  = "events:*"
  maxlen = 100000
}

rule "jobs" {
  match           = "jobs:*"
  max_age         = "7d"
  protect_unacked = true    # keep what a group has yet to finish,
  hard_maxlen     = 5000000 # up to here
}
