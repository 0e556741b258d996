listen {
  address = "0.0.0.0:6380"
  allow   = ["10.0.0.0/8"]
  tls {
    cert_file      = "weir.crt"
    key_file       = "weir.key"
    client_ca_file = "clients.crt" # optional: demand client certificates
  }
}

upstream {
  address = "redis.internal:6379"
  tls {                            # an empty block trusts the system's roots
    ca_file   = "redis-ca.crt"
    cert_file = "weir-client.crt"  # if Redis demands a certificate
    key_file  = "weir-client.key"
  }
}
