//! The programs as users drive them, on real servers. `scripts/test` starts those.

mod browser;
mod harness;
mod rig;

mod api;
mod check;
mod cluster;
mod conformance;
mod controls;
mod cutting;
mod dashboard;
mod deploy;
mod duties;
mod embedded;
mod examples;
mod failures;
mod guide;
mod handlers;
mod keys;
mod leaks;
mod limits;
mod poison;
mod reach;
mod scheduling;
mod schemas;
mod secured;
mod servers;
mod sessions;
mod shards;
mod store;
mod stored;
mod traps;
mod values;
mod without_kafka;
mod writing;
