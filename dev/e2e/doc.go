// Package e2e tests the weir command from outside, in front of real servers, Sentinels and clusters.
//
// TestFaults and TestArchiveLedger are also the soak tests: WEIR_SOAK sets how long each runs, and WEIR_SEED its order of faults.
// WEIR_SEED also sets the traffic of the tests that hold weir's count of lost entries against their own record.
//
// The tests that need rclone and DuckDB have the build tag stores: run them with `make test-stores`.
// They run weir against `rclone serve s3` on loopback, with static credentials. Both programs must be
// on PATH; conda-forge has them as rclone and duckdb-cli.
package e2e
