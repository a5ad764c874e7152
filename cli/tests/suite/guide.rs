//! The pages of `docs/guide`, followed as a reader would.
//!
//! A block whose first line is a comment with a file's name is saved as that file. In a `console` block, each line
//! that starts with `$` is run, and must print what follows it. Times, sizes and names of nodes, may differ.

use crate::harness::{Engine, Process, Services, Site, program};
use regex::Regex;
use std::path::Path;
use std::process::Command;

const NEXT: &str = "--- next command";

/// The page as one shell script, and each of its commands with what it should print.
fn script(page: &str) -> (String, Vec<(String, String)>) {
    let file_name = Regex::new(r"^(?:#|--|//) (\S+\.\w+)\n").unwrap();
    let (mut script, mut commands) =
        ("exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n".to_owned(), Vec::new());
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        if let Some(name) = file_name.captures(block) {
            script += &format!("cat > {} <<'END OF FILE'\n{block}END OF FILE\n", &name[1]);
        }
        for step in format!("\n{block}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, printed) = step.split_once('\n').unwrap_or((step, ""));
            script += &format!("echo '{NEXT}'\n{command}\n");
            commands.push((command.to_owned(), printed.to_owned()));
        }
    }
    (script, commands)
}

/// Without what differs from one time to the next.
fn steady(printed: &str) -> String {
    let progress = Regex::new(r"(?m)^((run|flow) \d+: \d+/\d+ (ranges|parts|jobs)|\S+Z +WARN ).*\n").unwrap();
    let varying = Regex::new(r"(\d+m )?[\d.]+ ?(m?s|[KM]iB)\b|\d{4}-\d\d-\d\dT[\d:.]+Z|\S+:\d+(:\w{4})?\b").unwrap();
    varying.replace_all(&progress.replace_all(printed, ""), "_").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn follow(name: &str) {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/guide").join(name)).unwrap();
    let (site, services, (script, commands)) = (Site::embedded(Engine::Postgres), Services::shared(), script(&page));
    let path = format!("{}:{}", program("stride").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]).current_dir(site.path()).env("PATH", path).env("DATABASE_URL", &site.db.url);
    shell.env("REDIS_URL", services.redis()).env("KAFKA_BROKERS", services.kafka());
    let output = Process::spawn(&mut shell).wait().stdout;
    let printed: Vec<_> = output.split(NEXT).skip(1).collect();
    assert!(printed.len() == commands.len() && !commands.is_empty(), "{output}");
    for ((command, expected), printed) in commands.iter().zip(printed) {
        assert_eq!(steady(printed), steady(expected), "{name}: {command}\n{printed}");
    }
}

macro_rules! pages {
    ($($page:ident),*) => {
        $(#[test]
        fn $page() {
            follow(&format!("{}.md", stringify!($page).replace('_', "-")));
        })*

        #[test]
        fn every_page_is_followed() {
            let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guide")).unwrap();
            assert_eq!(pages.count(), [$(stringify!($page)),*].len());
        }
    };
}

pages!(
    first_job,
    safe_backfill,
    erasing,
    archiving,
    your_own_code,
    incremental,
    nightly,
    timers,
    flows,
    when_it_fails,
    many_tables,
    cluster,
    team
);
