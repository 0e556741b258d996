# Every setting, function and spelling, but for the cluster block, which docs-cluster.hcl has.
// A second kind of comment,
/* and a third. */
drain_timeout = "1m 30s"

listen {
  address     = "${env("POD_IP")}:6380"
  allow       = ["10.0.0.0/8", "192.0.2.7", "2001:DB8::/32"]
  max_clients = 2 * (400 + 100)
  tls {
    cert_file      = "weir.crt"
    key_file       = "weir.key"
    client_ca_file = "clients.crt"
  }
}

listen {
  address     = " localhost:0 "
  max_clients = "20"
}

listen { address = "[::1]:6381" }
listen { address = "unix:run/weir.sock" }

listen {
  address = ":6382"
  allow   = "0.0.0.0/0"
}

upstream {
  address  = null
  username = env("WEIR_TEST_UNSET", "weir")
  password = file("password.txt")
  lanes    = " False "
  tls {
    ca_file     = "redis-ca.crt"
    cert_file   = "weir-client.crt"
    key_file    = "weir-client.key"
    server_name = "redis.internal"
  }
  sentinel {
    master    = "main"
    addresses = [for n in [1, 2, 3] : "10.0.0.${n}:26379"]
    username  = "watcher"
    password  = env("WEIR_PASSWORD", "unused")
    tls {}
  }
}

admin {
  address      = "0.0.0.0:9380"
  username     = "ops"
  password     = "$${not} %%{templates} \"quoted\" \\ \t \u00e9"
  allow_reload = !false
  tls {
    cert_file      = "weir.crt"
    key_file       = "weir.key"
    client_ca_file = "clients.crt"
  }
}

sweeper {
  interval            = "1500ms"
  commands_per_second = 1e3
  enabled             = env("WEIR_SWEEP", "true")
}

rule "exempt" {
  match    = ["glob:?", "glob:[a-c]*", "glob:[^x]y", "glob:\\*", "{tag}:*"]
  exempt   = true
  annotate = true
}

rule unquoted {
  match         = [for region in ["eu", "us", "test"] : "orders:${region}:*" if region != "test"]
  databases     = 3
  maxlen        = env("WEIR_MAXLEN")
  max_age       = "1w2d3h4m5s6ms"
  limit         = 1000 / 4 - 50
  producer_trim = "KEEP"
  references    = "KeepRef"
  mode          = " Observe "
}

rule "conditional" {
  match         = "%{if env("WEIR_MAXLEN") == "250"}yes%{else}no%{endif}:%{for c in ["a", "b"]}${c}%{endfor}:*"
  databases     = [0, "1", 7 % 5]
  maxlen        = env("WEIR_MAXLEN") > 100 && true ? env("WEIR_MAXLEN") * 4 : 1
  max_age       = "1.5 H"
  producer_trim = "stricter"
  mode          = "enforce"
  exempt        = false
}

rule "lookup" {
  match         = ["first:*", "second:*"][1]
  maxlen        = { small = 10, large = 1000 }["large"]
  minid         = "5"
  limit         = 0
  producer_trim = "override"
  max_age       = null
}

rule "protected" {
  match           = "jobs:*"
  maxlen          = 100
  protect_unacked = true
  hard_maxlen     = 9223372036854775807
  exact           = "true"
  references      = "delref"
  expire_idle     = "${2 * 7}D"
}

rule "binary size" {
  match     = "binary:*"
  max_bytes = "512MiB"
}

rule "decimal size" {
  match     = "decimal:*"
  max_bytes = "1.5 gb"
}

rule "short size" {
  match     = "short:*"
  max_bytes = "64k"
}

rule "plain size" {
  match     = "plain:*"
  max_bytes = 1024 * 1024
}
