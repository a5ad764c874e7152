//! The text that people write: cron expressions, schedules, `stride.toml` and SQL. These tests need no service.

mod config;
mod cron;
mod manual;
mod schedule;

use proptest::test_runner::{Config as Runner, RngSeed};
use stride_config::Config;

fn parse(text: &str) -> stride_base::Result<Config> {
    Config::parse("stride.toml".as_ref(), text)
}

fn seeded(cases: u32) -> Runner {
    Runner { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Runner::default() }
}
