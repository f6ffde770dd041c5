//! A chart's copy of a CRD that is older than the one in the cluster. `windlass-release` has the tests.
