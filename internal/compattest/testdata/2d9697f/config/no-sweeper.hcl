# Rules that ask for exact trims, in a file with no sweeper block.
listen   { address = "127.0.0.1:6380" }
upstream { address = "redis.internal:6379" }

rule "exact-age" {
  match   = "a:*"
  max_age = "2s"
  exact   = true
}

rule "exact-minid" {
  match = "b:*"
  minid = "1700000000000-0"
  exact = true
}

rule "acked-age" {
  match      = "c:*"
  max_age    = "1h"
  references = "acked"
}

rule "delref-minid" {
  match      = "d:*"
  minid      = "1700000000000"
  references = "delref"
}

rule "acked-length" {
  match      = "e:*"
  maxlen     = 100
  references = "acked"
}

rule "delref-length" {
  match      = "f:*"
  maxlen     = 100
  references = "delref"
}
