version: "2"

run:
  build-tags: [monitoring, apps, dist, stores]

linters:
  default: standard
  enable:
    - bodyclose
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A connection that cannot be closed or given a deadline is broken already, and its next read or write says so.
      - linters: [errcheck]
        text: 'Error return value of `(.*\.)?(Close|CloseRead|CloseWrite|Set(Read|Write)?Deadline)` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
