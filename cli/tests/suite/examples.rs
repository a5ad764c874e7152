//! The examples in `cli/examples`, run from their own files.

use crate::harness::{Database, Engine, Output, Process, Site};
use serde_json::json;
use std::path::Path;
use std::process::Command;

const ORDERS: &str = include_str!("../../examples/orders.sql");

fn example(name: &str, engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.db.run(ORDERS);
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name).read_dir().unwrap() {
        let file = file.unwrap();
        if file.path().is_file() {
            std::fs::copy(file.path(), site.path().join(file.file_name())).unwrap();
        }
    }
    site
}

fn run(site: &Site, program: &str, arguments: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = site.command(program, arguments);
    Process::spawn(command.env("DATABASE_URL", &site.db.url).envs(variables.iter().copied())).wait()
}

fn settles(name: &str, program: &str) {
    for engine in Engine::all() {
        let site = example(name, engine);
        let fees = || site.db.run("SELECT fee_cents FROM orders ORDER BY id").concat();
        let first = run(&site, program, "run settle --json", &[]).exits(1).json();
        assert_eq!(first["skipped"], json!([{ "key": "5", "error": "the amount is negative" }]), "{first}");
        assert_eq!(fees(), ["200", "3", "NULL", "20000", "NULL"]);
        site.db.run("UPDATE orders SET cents = 700 WHERE id = 5");
        run(&site, program, "retry 1", &[]).ok();
        assert_eq!(fees(), ["200", "3", "NULL", "20000", "14"]);
        assert_eq!(site.db.number("SELECT COUNT(*) FROM orders WHERE status = 'settled'"), 4);
    }
}

#[test]
fn the_rust_settlement_skips_the_bad_order_and_settles_it_on_retry() {
    settles("settle", "examples/settle");
}

#[test]
fn the_python_script_skips_the_bad_order_and_settles_it_on_retry() {
    settles("script", "stride");
}

#[test]
fn the_http_service_uses_no_more_numbers_when_a_write_is_retried() {
    let site = example("service", Engine::Postgres);
    let service = Process::spawn(Command::new("python3").args(["invoices.py", "0"]).current_dir(site.path()));
    let url = service.url();
    site.db.run("CREATE UNIQUE INDEX ON invoices (number); INSERT INTO invoices VALUES (99, 'INV-000003')");
    run(&site, "stride", "run invoice", &[("INVOICES_URL", &url)]).exits(1).says("duplicate key");
    site.db.run("DELETE FROM invoices");
    run(&site, "stride", "retry 1", &[("INVOICES_URL", &url)]).ok();
    let numbers = site.db.run("SELECT number FROM invoices ORDER BY number").concat();
    assert_eq!(numbers, ["INV-000001", "INV-000002", "INV-000003", "INV-000004"]);
}

#[test]
fn the_copy_brings_postgresql_level_with_mysql() {
    let (site, warehouse) = (example("copy", Engine::MySql), Database::new(Engine::Postgres));
    warehouse.run(ORDERS);
    site.db.run("UPDATE orders SET fee_cents = id; INSERT INTO orders VALUES (6, 'bezahlt ✓', 1, NULL)");
    run(&site, "stride", "run copy", &[("MYSQL_URL", &site.db.url), ("POSTGRES_URL", &warehouse.url)]).ok();
    let all = "SELECT * FROM orders ORDER BY id";
    assert_eq!(warehouse.run(all), site.db.run(all));
}

#[test]
fn the_java_service_writes_its_report_once_though_the_command_is_interrupted() {
    let site = example("java", Engine::Sqlite);
    let service =
        Process::spawn(Command::new("java").args(["-Dmillis=3000", "Reports.java", "0"]).current_dir(site.path()));
    let url = service.url();
    let mut first = Process::spawn(site.command("stride", "run report").env("REPORTS_URL", &url));
    site.waits_on(1, "goes on at the service");
    first.signal(rustix::process::Signal::KILL);
    first.wait();
    run(&site, "stride", "run report", &[("REPORTS_URL", &url)]).ok().says("continuing run 1");
    assert_eq!(service.log().matches("writing a report").count(), 1);
}
