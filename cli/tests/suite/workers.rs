//! Commands that stay running.

use crate::harness::{Engine, Site, wait_until};
use rustix::process::{Pid, Signal};

const ROWS: &str = "worker = true\npure = true\nread = 'SELECT id, n FROM t WHERE {chunk}'\nwrite = {}";

/// Notes its process, and at the row 150 does the `slip` in place of its answer, once.
fn slipping(site: &Site, slip: &str, keys: &str) {
    site.write(
        "worker.py",
        &format!(
            "import json, os, sys, time
print(os.getpid(), file=open('started', 'a'), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    answer = json.dumps({{'id': request['id'], 'rows': [dict(row, n=row['n'] + 1) for row in request['rows']]}})
    print('at', request['context']['start'], file=sys.stderr, flush=True)
    if any(row['id'] == 150 for row in request['rows']) and not os.path.exists('slipped'):
        open('slipped', 'w')
        {slip}
    else:
        print(answer, flush=True)"
        ),
    );
    site.jobs(&format!(
        "[jobs.j]\ntable = 't'\nchunk_size = 100\nmax_chunks = 1\ncommand = ['python3', 'worker.py']\n{ROWS}\n{keys}"
    ));
}

fn started(site: &Site) -> Vec<i32> {
    std::fs::read_to_string(site.path().join("started"))
        .unwrap_or_default()
        .lines()
        .map(|id| id.parse().unwrap())
        .collect()
}

fn is_alive(process: i32) -> bool {
    let is_zombie = std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    rustix::process::test_kill_process(Pid::from_raw(process).unwrap()).is_ok() && !is_zombie
}

#[test]
fn the_manuals_workers_do_every_row_once() {
    let blocks = || include_str!("../../../docs/handlers.md").split("```");
    for (program, file) in [("python3", "worker.py"), ("node", "worker.mjs")] {
        let (site, text) = (Site::embedded(Engine::Postgres), blocks().find(|block| block.contains(file)).unwrap());
        site.write(file, text.split_once('\n').unwrap().1);
        site.db.counters("t", 9_000);
        assert_eq!(site.does(&format!("command = ['{program}', '{file}']\n{ROWS}\nchunk_size = 4500")), 9_000);
        site.stride("run j --dry-run").ok().says("4,500 rows updated");
        assert_eq!(site.db.tally("t"), [(1, 9_000)]);
    }
}

#[test]
fn a_worker_that_slips_fails_only_its_piece_and_is_replaced() {
    for (slip, cause, workers) in [
        ("sys.exit('out of memory')", "out of memory", 2),
        ("time.sleep(600)", "", 2),
        ("print('{\"level\": \"info\"}', flush=True)", "no answer", 2),
        ("sys.stdout.write(2 * (answer + '\\n')); sys.stdout.flush()", "more than one line", 2),
        ("print(answer.replace(request['id'], 'other'), flush=True)", "`id`", 2),
        ("print(json.dumps({'id': request['id'], 'error': 'busy'}), flush=True)", "busy", 1),
    ] {
        let site = Site::embedded(Engine::Sqlite);
        site.db.counters("t", 300);
        slipping(&site, slip, if slip.contains("sleep") { "timeout = '4s'" } else { "" });
        site.stride("run j").ok().says(cause);
        assert_eq!((site.db.tally("t"), started(&site).len()), (vec![(1, 300)], workers), "{slip}");
        site.stride("logs 1").says("at ");
        wait_until("they have ended", || !started(&site).into_iter().any(is_alive));
    }
}

#[test]
fn a_worker_may_give_up_and_ends_with_a_consumer_that_is_killed() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 300);
    slipping(&site, "print(json.dumps({'id': request['id'], 'error': 'never', 'retry': False}), flush=True)", "");
    site.stride("run j").exits(1).says("never");
    std::fs::remove_file(site.path().join("slipped")).unwrap();
    slipping(&site, "time.sleep(600)", "");
    let run = site.spawn("stride", "retry 1");
    wait_until("it hangs", || site.path().join("slipped").exists());
    run.signal(Signal::KILL);
    wait_until("all have ended", || !started(&site).into_iter().any(is_alive));
    site.refuses("sql = 'UPDATE t SET n = 1 WHERE {chunk}'\nworker = true", "`worker` is for a `command`");
}
