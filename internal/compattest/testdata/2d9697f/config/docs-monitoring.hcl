admin {
  address = "127.0.0.1:9380"
}

# The original leaves out what follows.
listen { address = "127.0.0.1:6380" }
upstream { address = "redis.internal:6379" }
