sweeper {
  interval = "2s"
}

rule "orders" {
  match  = ["orders:*"]
  maxlen = 1000
  exact  = true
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
