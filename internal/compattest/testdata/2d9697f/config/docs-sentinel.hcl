upstream {
  sentinel {
    master    = "main"
    addresses = ["10.0.0.1:26379", "10.0.0.2:26379", "10.0.0.3:26379"]
  }
}

# The original leaves out what follows.
listen { address = "127.0.0.1:6380" }
