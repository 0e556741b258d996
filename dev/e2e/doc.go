// Package e2e tests the weir command from outside, in front of real servers, Sentinels and clusters.
//
// TestFaults is also the soak test: WEIR_SOAK sets how long it runs, and WEIR_SEED its order of faults.
// WEIR_SEED also sets the traffic of the tests that hold weir's count of lost entries against their own record.
package e2e
