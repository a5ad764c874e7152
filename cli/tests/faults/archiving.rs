//! Archives parents with their children and restores them, again and again, while an application writes to both.
//!
//! Each of its transactions adds 1 to a parent's `n`, gives that parent a child, and notes the child in a third table.

use crate::harness::{Database, Session, archived_rows};
use crate::jobs::ask;
use crate::operator::{go_on, rest, start};
use crate::world::World;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const PARENTS: i64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Beside,
    /// On the third server, which is of another engine.
    Cold,
    Files,
}

impl Place {
    pub const ALL: [Self; 3] = [Self::Beside, Self::Cold, Self::Files];

    /// That of its job, and of its parents' table.
    fn name(self) -> String {
        format!("to_{self:?}").to_lowercase()
    }

    pub fn job(self) -> String {
        let archive = match self {
            Self::Beside => "suffix = '_old'",
            Self::Cold => "source = 'cold'",
            Self::Files => "files = 'files'",
        };
        let name = self.name();
        format!(
            "[jobs.{name}]\ntable = '{name}'\nwhere = 'n % 4 <> 3'\nchildren = 'all'\narchive = {{ {archive} }}\nmax_rows_per_second = 200\n"
        )
    }

    pub fn make_tables(self, db: &Database) {
        let name = self.name();
        db.counters(&name, PARENTS);
        db.run(&format!(
            "CREATE TABLE {name}_child (id BIGINT PRIMARY KEY, parent BIGINT, FOREIGN KEY (parent) REFERENCES {name} (id) ON DELETE CASCADE);
             CREATE INDEX {name}_by_parent ON {name}_child (parent); CREATE TABLE {name}_truth (id BIGINT PRIMARY KEY, parent BIGINT)"
        ));
    }

    /// The archive's parents, or its children.
    fn archived(self, world: &World, ending: &str) -> Vec<Vec<String>> {
        let table = self.name() + ending;
        let (db, table) = match self {
            Self::Beside => (&world.source, table + "_old"),
            Self::Cold => (&world.third, table),
            Self::Files => return archived_rows(&world.site.path().join("files").join(table)),
        };
        ask(db, &format!("SELECT * FROM {table}"))
    }

    /// Each row is in one place, with its parent, and has all that was written to it. Tells how many are archived.
    fn judge(self, world: &World, run: &Value) -> i64 {
        let name = self.name();
        let sql = format!(
            "SELECT 'parent', id, n FROM {name} UNION ALL SELECT 'child', id, parent FROM {name}_child
             UNION ALL SELECT 'truth', id, parent FROM {name}_truth"
        );
        let (live, mut parents) = (ask(&world.source, &sql), HashMap::new());
        let of_kind = |kind| Vec::from_iter(live.iter().filter(|row| row[0] == kind).map(|row| row[1..].to_vec()));
        let (archived, mut children, mut truth) = (self.archived(world, ""), Vec::new(), of_kind("truth"));
        let places = [(of_kind("parent"), of_kind("child")), (archived.clone(), self.archived(world, "_child"))];
        for (place, (own_parents, own_children)) in places.into_iter().enumerate() {
            for row in own_parents {
                assert_eq!(
                    parents.insert(row[0].clone(), (place, row[1].parse::<i64>().unwrap())),
                    None,
                    "{row:?} is in two places after {run}"
                );
            }
            for row in own_children {
                let parent = parents.get_mut(&row[1]).filter(|(of_parent, _)| *of_parent == place);
                parent.unwrap_or_else(|| panic!("{row:?} is not with its parent after {run}")).1 -= 1;
                children.push(row);
            }
        }
        [&mut children, &mut truth].into_iter().for_each(|rows| rows.sort());
        assert!(children == truth, "{} children of {} are left after {run}", children.len(), truth.len());
        assert!(
            parents.len() as i64 == PARENTS && parents.values().all(|(_, n)| *n == 0),
            "a write is lost after {run}"
        );
        archived.len() as i64
    }

    /// Takes a run to its success, and returns its rows. `archived` says how many should be, once it has done so many.
    fn finish(self, world: &World, id: &Value, random: &mut fastrand::Rng, archived: impl Fn(i64) -> i64) -> i64 {
        loop {
            let run = rest(world, id, random);
            let rows = run["rows"].as_i64().unwrap();
            // Until a first piece, the archive's tables may not be there.
            if archived(rows) > 0 || rows > 0 {
                assert_eq!(self.judge(world, &run), archived(rows), "{run}");
            }
            assert!(run["error"].as_str().is_none_or(|error| error.contains("consumers died or froze")), "{run}");
            assert!(run["skipped_count"] == 0 && run["tables"][self.name()].as_i64().unwrap_or(0) == rows, "{run}");
            if run["state"] == "succeeded" {
                return rows;
            }
            go_on(world, &run);
        }
    }

    pub fn work(self, world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
        let (name, mut rounds, mut moved) = (self.name(), 0, 0);
        while rounds == 0 || !closing.load(Ordering::Relaxed) {
            let id = start(world, &name, "run --yes", 2 * rounds + 1);
            let archived = self.finish(world, &id, &mut random, |rows| rows);
            let id = start(world, &name, "restore --yes", 2 * rounds + 2);
            assert_eq!(self.finish(world, &id, &mut random, |rows| archived - rows), archived);
            (rounds, moved) = (rounds + 1, moved + archived);
        }
        println!("{name}: {rounds} archives and restores, of {moved} rows; at each rest, each row was in one place");
    }
}

pub fn application(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut session, mut child) = (None, 0);
    while !closing.load(Ordering::Relaxed) {
        let (name, parent) = (Place::ALL[random.usize(..3)].name(), random.i64(1..=PARENTS));
        // The foreign key refuses it if the parent has gone.
        let sql = format!(
            "BEGIN; INSERT INTO {name}_child VALUES ({child}, {parent}); UPDATE {name} SET n = n + 1 WHERE id = {parent};
             INSERT INTO {name}_truth VALUES ({child}, {parent}); COMMIT"
        );
        session = session.or_else(|| Session::open(&world.source.url).ok()).and_then(|mut session| {
            session.try_rows(&sql).or_else(|_| session.try_rows("ROLLBACK")).ok().map(|_| session)
        });
        child += 1;
        std::thread::sleep(Duration::from_millis(30));
    }
}
