listen {
  address = "0.0.0.0:6380"
  allow   = ["10.0.0.0/8"]
}

upstream {
  cluster {
    seeds          = ["10.0.0.1:6379", "10.0.0.2:6379"]
    advertise_host = "weir-1.internal"
    ports          = "7100-7199"
  }
}
