//! Latencies on the simulated clock.
