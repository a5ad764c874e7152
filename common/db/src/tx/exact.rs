//! Keeps a server from changing a value in silence, or from refusing it too late.

use super::{Health, Tx};
use crate::driver::{self, STRICT_MODE, ZoneSamples};
use crate::{Row, Statement};
use stride_base::time::Zone;
use stride_base::{Engine, Kind, Result};

/// MySQL's warnings that a value was cut, rounded or replaced.
const VALUE_CHANGED: [u16; 7] = [1264, 1265, 1292, 1299, 1300, 1366, 1977];

impl Tx {
    /// From here on, MySQL refuses values that do not fit, whatever mode the user's SQL ran in.
    pub async fn become_strict(&mut self) -> Result<()> {
        if self.engine() == Engine::MySql {
            self.script(&format!("SET SESSION sql_mode = {STRICT_MODE}")).await?;
        }
        Ok(())
    }

    /// Sets MySQL's zone. That works after a failed statement too, since no rollback to a mark would restore it.
    pub async fn set_zone(&mut self, zone: &str) -> Result<()> {
        let health = self.health;
        if health == Health::Busy {
            return Ok(());
        }
        self.health = Health::Sound;
        self.script(&format!("SET SESSION time_zone = '{}'", zone.replace(['\'', '\\'], ""))).await?;
        self.health = health;
        Ok(())
    }

    /// Runs a write, and fails if the server only warns that it has changed a value.
    pub async fn run_exactly(&mut self, statement: Statement) -> Result<u64> {
        let outcome = self.outcome(statement, None).await?;
        if outcome.has_warnings {
            let warnings = self.script("SHOW WARNINGS").await?;
            if warnings.is_empty() {
                self.health = Health::Failed;
                let error = Kind::Permanent.error("the server warns of a write, and does not say why");
                return Err(error.help("raise its max_error_count above 0"));
            }
            for mut warning in warnings.iter().map(Row::from) {
                let (_level, number, message) = (warning.text()?, warning.parse()?, warning.text()?);
                if VALUE_CHANGED.contains(&number) {
                    self.health = Health::Failed;
                    return Err(driver::mysql_refusal(number, "22000", &message));
                }
            }
        }
        Ok(outcome.counts.iter().sum())
    }

    /// The name of the session's zone, unless it keeps the same time as `zone`. SQLite's sessions have none.
    pub async fn zone_other_than(&mut self, zone: Zone) -> Result<Option<String>> {
        if self.engine() == Engine::Sqlite {
            return Ok(None);
        }
        let samples = ZoneSamples::around_now();
        Ok(samples.other_zone(&self.script(&samples.query(self.engine())).await?.flat(), zone))
    }

    /// Checks deferred constraints now, while a row can still be blamed, rather than at COMMIT.
    pub async fn check_constraints(&mut self) -> Result<()> {
        if self.engine() == Engine::Postgres {
            self.script("SET CONSTRAINTS ALL IMMEDIATE").await?;
        }
        Ok(())
    }
}
