sweeper {
  interval = "30s"
}

rule "orders" {
  match           = ["orders:*"]
  maxlen          = 100000  # what to keep while consumers keep up
  max_age         = "7d"
  protect_unacked = true
  hard_maxlen     = 5000000 # what an outage may cost in memory
}

# The original leaves out what follows.
listen { address = "127.0.0.1:6380" }
upstream { address = "redis.internal:6379" }
