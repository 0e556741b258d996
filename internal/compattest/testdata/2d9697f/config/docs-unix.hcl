listen {
  address = "unix:/run/weir/weir.sock"
}

upstream {
  address = "unix:/run/redis/redis.sock"
}
