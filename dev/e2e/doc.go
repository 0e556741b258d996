// Package e2e tests the weir command from outside, in front of real servers, Sentinels and clusters.
//
// TestFaults is also the soak test: WEIR_SOAK sets how long it runs, and WEIR_SEED its order of faults.
package e2e
