//! The programs as users drive them, on real servers. `scripts/test` starts those.

mod harness;

mod cluster;
