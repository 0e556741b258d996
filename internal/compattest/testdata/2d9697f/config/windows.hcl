# A byte order mark, and CRLF.
listen { address = "127.0.0.1:6380" }
upstream { address = "redis.internal:6379" }

rule "decomposed" {
  match  = "café:*"
  maxlen = 5
}
