use super::*;
use crate::run::{Origin, Stage, Totals};
use crate::spec::Spec;
use std::sync::Arc;
use stride_base::Kind;

fn spec(keys: &str) -> Arc<Spec> {
    Spec::stored(&format!(r#"{{"source": "db", "table": "t", "sql": "DELETE FROM t WHERE {{chunk}}"{keys}}}"#))
        .unwrap()
        .into()
}

/// `stopping>paused` is a stopping run that is bound for `paused`. A `*` marks one that has never started.
fn run(described: &str) -> Run {
    let (state, outcome) =
        described.trim_end_matches('*').split_once('>').unwrap_or((described.trim_end_matches('*'), ""));
    Run {
        state: state.parse().unwrap(),
        outcome: outcome.parse().ok(),
        started_at: (!described.ends_with('*')).then_some(1),
        ..Run::draft("j", spec(""), Origin::Manual, 0)
    }
}

/// What an input makes of a run: `=` for nothing, `no` for a refusal, and a `+` if it will then go on.
fn result(run: &Run, input: Input) -> String {
    match apply(run, &input, 5) {
        Err(error) => {
            assert!(matches!(
                (&input, error.kind),
                (Input::Command(_), Kind::Refused) | (Input::Fact(_), Kind::Stopped)
            ));
            "no".into()
        }
        Ok(next) if next.run == *run => {
            assert_eq!(next.consequences, []);
            "=".into()
        }
        Ok(Transition { run: next, .. }) => {
            assert_eq!(next.finished_at.is_some(), !next.state.is_open() && next.state != run.state);
            assert!(next.state != State::Stopping || run.state == State::Stopping || next.epoch > run.epoch);
            let outcome = next.outcome.map(|outcome| format!(">{outcome}")).unwrap_or_default();
            format!("{}{outcome}{}", next.state, if next.resumes { "+" } else { "" })
        }
    }
}

fn check_table(table: &str, inputs: &[Input]) {
    for line in table.trim().lines().skip(1) {
        let cells: Vec<_> = line.split_whitespace().collect();
        let results: Vec<_> = inputs.iter().map(|input| result(&run(cells[0]), input.clone())).collect();
        assert_eq!(results, cells[1..], "{}", cells[0]);
    }
}

#[test]
fn every_command_in_every_state() {
    let commands = [
        Command::Pause,
        Command::Resume { allowance: None, has_consent: false },
        Command::Resume { allowance: Some(1), has_consent: false },
        Command::Cancel { reason: None },
        Command::Retry { current: spec(""), has_consent: false },
        Command::Skip { reason: "why".into() },
        Command::Limit { current: spec(r#", "max_chunks": 1"#) },
        Command::Redeal,
    ];
    let table = "
        state               pause            resume            resume-limit      cancel              retry   skip     limit               redeal
        queued*             paused           =                 queued            cancelled           no      skipped  queued              =
        queued              paused           =                 queued            stopping>cancelled  no      =        queued              =
        running             stopping>paused  =                 stopping>paused+  stopping>cancelled  no      =        running             running
        stopping>paused     =                stopping>paused+  stopping>paused+  stopping>cancelled  no      =        stopping>paused     =
        stopping>succeeded  =                no                no                =                   no      =        stopping>succeeded  =
        stopping>failed     =                no                no                =                   no      =        stopping>failed     =
        stopping>cancelled  =                no                no                =                   no      =        stopping>cancelled  =
        paused*             =                queued            queued            cancelled           no      =        paused              =
        paused              =                queued            queued            stopping>cancelled  no      =        paused              =
        succeeded           no               no                no                no                  no      =        =                   =
        partial             no               no                no                no                  queued  =        =                   =
        failed              no               no                no                no                  queued  =        =                   =
        cancelled           no               no                no                =                   queued  =        =                   =
        skipped*            no               no                no                no                  no      =        =                   =";
    check_table(table, &commands.map(Input::Command));
}

#[test]
fn every_fact_in_every_state() {
    let facts = [
        Fact::Admitted { since: 0 },
        Fact::Opened { gates: Vec::new(), since: 0, chunk_limit: None, held: None, consumers: Vec::new() },
        Fact::Held { revision: 0, reason: Some("why".into()) },
        Fact::Blocked("why".into()),
        Fact::Entered(Stage::Rows),
        Fact::Cut { ranges: 1, chunks: 1, is_last: true },
        Fact::Ended { outcome: State::Failed, error: None },
        Fact::Settled(Totals::default()),
        Fact::Uncounted { state: State::Cancelled, rows: 0, error: "why".into() },
    ];
    let table = "
        state               admitted opened   held     blocked             entered  cut      ended            settled    uncounted
        queued*             running  no       no       no                  no       no       no               no         no
        running             no       running  running  running             running  running  stopping>failed  no         no
        stopping>paused     no       no       no       stopping>paused     no       no       no               paused     cancelled
        stopping>succeeded  no       no       no       stopping>succeeded  no       no       no               succeeded  cancelled
        stopping>failed     no       no       no       stopping>failed     no       no       no               failed     cancelled
        stopping>cancelled  no       no       no       stopping>cancelled  no       no       no               cancelled  cancelled
        paused              no       no       no       no                  no       no       no               no         no
        succeeded           no       no       no       no                  no       no       no               no         no
        partial             no       no       no       no                  no       no       no               no         no
        failed              no       no       no       no                  no       no       no               no         no
        cancelled           no       no       no       no                  no       no       no               no         no
        skipped*            no       no       no       no                  no       no       no               no         no";
    check_table(table, &facts.map(Input::Fact));
}

#[test]
fn success_is_reported_only_if_the_ledger_has_every_chunk_and_no_skipped_key() {
    let stopping = Run { chunks: 2, ..run("stopping>succeeded") };
    for (chunks_done, skipped, state) in [(2, 0, "succeeded"), (2, 1, "partial"), (1, 0, "failed"), (3, 0, "failed")] {
        let totals = Totals { chunks_done, skipped, ..Totals::default() };
        assert_eq!(result(&stopping, Input::Fact(Fact::Settled(totals))), state);
    }
}

#[test]
fn a_resume_that_comes_while_the_run_is_pausing_takes_effect_without_its_caller() {
    let asked =
        apply(&run("stopping>paused"), &Input::Command(Command::Resume { allowance: Some(3), has_consent: false }), 5)
            .unwrap()
            .run;
    let settled = apply(&asked, &Input::Fact(Fact::Settled(Totals::default())), 6).unwrap();
    assert_eq!(
        (settled.run.state, settled.run.allowance, settled.run.epoch),
        (State::Queued, Some(3), asked.epoch + 1)
    );
    assert!(settled.consequences.contains(&Consequence::Unpark));
    assert_eq!(result(&asked, Input::Command(Command::Pause)), "stopping>paused");
}

#[test]
fn a_retry_that_was_cut_short_is_continued_and_a_sealed_run_is_not_retried() {
    let retry = || Input::Command(Command::Retry { current: spec(""), has_consent: false });
    for (state, expected) in
        [("paused", "queued"), ("running", "="), ("stopping>paused", "stopping>paused+"), ("stopping>failed", "=")]
    {
        assert_eq!(result(&Run { round: 1, ..run(state) }, retry()), expected);
    }
    assert_eq!(result(&Run { is_sealed: true, ..run("failed") }, retry()), "no");
}
