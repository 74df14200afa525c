//! The only HTTP: summariser calls and window probes.
