//! The store's tables, as a list of steps that only ever grows.

use Step::{Add, ConvertFormat1, Remove, RemoveIndex};

/// MySQL commits DDL apart from the step's count, so a step may be repeated.
pub(super) enum Step {
    /// Repeated, it fails as a duplicate.
    Add(&'static str),
    /// Repeated, it fails as missing.
    Remove(&'static str),
    /// Its name, and its table.
    RemoveIndex(&'static str, &'static str),
    ConvertFormat1,
}

pub(super) const STEPS: &[Step] = &[
    Add("CREATE TABLE @settings (name VARCHAR(190) NOT NULL PRIMARY KEY, amount BIGINT NOT NULL){options}"),
    Add("CREATE TABLE @leader (id BIGINT NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL, node VARCHAR(190), \
     lease_until BIGINT NOT NULL){options}"),
    Add("INSERT INTO @leader VALUES (1, 0, NULL, 0)"),
    Add("CREATE TABLE @members (node VARCHAR(190) NOT NULL, kind VARCHAR(16) NOT NULL, info {text} NOT NULL, \
     started_at BIGINT NOT NULL, lease_until BIGINT NOT NULL, PRIMARY KEY (node, kind)){options}"),
    Add(
        "CREATE TABLE @jobs (name VARCHAR(190) NOT NULL PRIMARY KEY, definition {text} NOT NULL, anchor BIGINT NOT NULL, \
     next_at BIGINT, paused BIGINT NOT NULL, retired BIGINT NOT NULL, last_fired {text} NOT NULL, \
     last_success BIGINT, since_at BIGINT NOT NULL, paced_until BIGINT NOT NULL DEFAULT 0){options}",
    ),
    Add("CREATE INDEX @jobs_by_next ON @jobs (next_at)"),
    Add("CREATE TABLE @runs (id {serial}, uuid VARCHAR(36) NOT NULL, job VARCHAR(190) NOT NULL, \
     origin VARCHAR(16) NOT NULL, one_key {text}, scheduled_at BIGINT NOT NULL, definition {text} NOT NULL, \
     state VARCHAR(16) NOT NULL, outcome VARCHAR(16), epoch BIGINT NOT NULL, opened BIGINT NOT NULL, \
     round_no BIGINT NOT NULL, revision BIGINT NOT NULL, since_at BIGINT NOT NULL, started_at BIGINT, \
     finished_at BIGINT, plan {text}, planned BIGINT NOT NULL, range_count BIGINT NOT NULL, \
     chunk_count BIGINT NOT NULL, chunk_limit BIGINT, row_count BIGINT NOT NULL, chunks_done BIGINT NOT NULL, \
     held {text}, problem {text}, error {text}, sealed BIGINT NOT NULL, slot BIGINT, skipped {text}, \
     notify_at BIGINT, notify_tries BIGINT NOT NULL DEFAULT 0){options}"),
    Add("CREATE UNIQUE INDEX @runs_by_slot ON @runs (job, slot)"),
    Add("CREATE INDEX @runs_by_state ON @runs (state, job)"),
    Add("CREATE INDEX @runs_by_job ON @runs (job, id)"),
    Add("CREATE INDEX @runs_by_finish ON @runs (finished_at)"),
    Add("CREATE INDEX @runs_by_notify ON @runs (notify_at)"),
    // `of_run` repeats `run_id`. A search by state names it instead, so that no planner can prefer the primary key,
    // and pass over all the ranges that are done.
    Add("CREATE TABLE @ranges (run_id BIGINT NOT NULL, range_no BIGINT NOT NULL, of_run BIGINT NOT NULL, \
     attempt BIGINT NOT NULL DEFAULT 0, \
     state VARCHAR(16) NOT NULL DEFAULT 'pending', failures BIGINT NOT NULL DEFAULT 0, \
     crashes BIGINT NOT NULL DEFAULT 0, node VARCHAR(190), due BIGINT NOT NULL DEFAULT 0, chunks BIGINT NOT NULL, \
     first_chunk BIGINT NOT NULL, slots BIGINT NOT NULL DEFAULT 0, row_count BIGINT NOT NULL DEFAULT 0, \
     error {text}, digest VARCHAR(64), extent {text} NOT NULL, PRIMARY KEY (run_id, range_no)){options}"),
    Add("CREATE INDEX @ranges_by_state ON @ranges (state, of_run, range_no)"),
    Add("CREATE TABLE @events (id {serial}, run_id BIGINT NOT NULL, happened_at BIGINT NOT NULL, \
     kind VARCHAR(16) NOT NULL, range_no BIGINT, attempt BIGINT, node VARCHAR(190), detail {text}){options}"),
    Add("CREATE INDEX @events_by_run ON @events (run_id, id)"),
    Add("INSERT INTO @settings VALUES ('apply', 0)"),
    // Format 1 ends here. Its processes read this column with every run, and so can do no more.
    Remove("ALTER TABLE @runs RENAME COLUMN plan TO old_plan"),
    Add("ALTER TABLE @runs ADD resumes BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD stage VARCHAR(16) NOT NULL DEFAULT 'before'"),
    Add("ALTER TABLE @runs ADD gates {text}"),
    Add("ALTER TABLE @runs ADD allowance BIGINT"),
    Add("ALTER TABLE @runs ADD skipped_count BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @ranges ADD part_no BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @ranges ADD pushed {text}"),
    Add("ALTER TABLE @events ADD actor VARCHAR(190)"),
    Add("CREATE TABLE @parts (run_id BIGINT NOT NULL, part_no BIGINT NOT NULL, plan {text}, planned BIGINT NOT NULL, \
         PRIMARY KEY (run_id, part_no)){options}"),
    Add("CREATE TABLE @keys (run_id BIGINT NOT NULL, kind VARCHAR(16) NOT NULL, key_no BIGINT NOT NULL, \
         key_text {text} NOT NULL, error {text}, range_no BIGINT, PRIMARY KEY (run_id, kind, key_no)){options}"),
    ConvertFormat1,
    Remove("ALTER TABLE @runs DROP COLUMN old_plan"),
    Remove("ALTER TABLE @runs DROP COLUMN skipped"),
    Add("ALTER TABLE @runs ADD doubted BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD consent BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD conflict_count BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD written_count BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD late_count BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD given {text}"),
    Add("ALTER TABLE @runs ADD variant VARCHAR(36) NOT NULL DEFAULT ''"),
    Add("ALTER TABLE @runs ADD full_variant VARCHAR(36) NOT NULL DEFAULT ''"),
    Add("ALTER TABLE @runs ADD run_date VARCHAR(16) NOT NULL DEFAULT ''"),
    Add("ALTER TABLE @runs ADD anew BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD awaited BIGINT NOT NULL DEFAULT 0"),
    Add("CREATE INDEX @runs_by_time ON @runs (job, scheduled_at)"),
    Add("CREATE TABLE @pruned (id BIGINT NOT NULL PRIMARY KEY, uuid VARCHAR(36) NOT NULL, job VARCHAR(190) NOT NULL, \
         variant VARCHAR(36) NOT NULL, listed BIGINT NOT NULL, worked BIGINT NOT NULL, scheduled_at BIGINT NOT NULL, \
         since_at BIGINT NOT NULL, state VARCHAR(16) NOT NULL, row_count BIGINT NOT NULL, awaited BIGINT NOT NULL, \
         full_variant VARCHAR(36) NOT NULL, run_date VARCHAR(16) NOT NULL){options}"),
    Add("CREATE INDEX @pruned_by_time ON @pruned (job, scheduled_at)"),
    Add("CREATE INDEX @pruned_by_job ON @pruned (job, id)"),
    Add("CREATE TABLE @windows (job VARCHAR(190) NOT NULL, variant VARCHAR(36) NOT NULL, mark BIGINT NOT NULL, \
         PRIMARY KEY (job, variant)){options}"),
    // Format 1 moved `:run.since` only at a success.
    Add(
        "{insert_new} INTO @windows SELECT job, '', MAX(scheduled_at) FROM @runs WHERE one_key IS NULL AND started_at IS NOT NULL \
         AND (row_count > 0 OR chunks_done > 0 OR finished_at IS NULL) GROUP BY job{if_new}",
    ),
    Add("CREATE TABLE @lingering (run_id BIGINT NOT NULL PRIMARY KEY, detail {text} NOT NULL){options}"),
    Add(
        "CREATE TABLE @definitions (name VARCHAR(190) NOT NULL, hash VARCHAR(36) NOT NULL, from_file BIGINT NOT NULL, \
         PRIMARY KEY (name, hash)){options}",
    ),
    Add("ALTER TABLE @jobs ADD missed_from BIGINT"),
    Add("ALTER TABLE @ranges ADD chunks_done BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @ranges ADD idle_tries BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @ranges ADD began_at BIGINT"),
    Add("ALTER TABLE @runs ADD sources {text}"),
    Add("ALTER TABLE @runs ADD only_parts {text}"),
    Add("ALTER TABLE @parts ADD site {text}"),
    Add("ALTER TABLE @parts ADD source_name VARCHAR(190)"),
    Add("ALTER TABLE @parts ADD error {text}"),
    Add("ALTER TABLE @ranges ADD source_name VARCHAR(190)"),
    Add("ALTER TABLE @runs ADD key_count BIGINT"),
    Add("UPDATE @runs SET key_count = 1 WHERE id IN (SELECT run_id FROM @keys WHERE kind = 'listed')"),
    Add("ALTER TABLE @runs ADD missing BIGINT"),
    Add("ALTER TABLE @runs ADD undoes BIGINT"),
    Add("ALTER TABLE @runs ADD undone_by BIGINT"),
    Add("ALTER TABLE @runs ADD forgotten BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD record_rows BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD record_bytes BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD moved {text}"),
    Add("ALTER TABLE @runs ADD stamp BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD consumers {text}"),
    Add("ALTER TABLE @runs ADD timer {text}"),
    Add("ALTER TABLE @runs ADD shown BIGINT NOT NULL DEFAULT 1"),
    Add("CREATE INDEX @runs_shown ON @runs (shown, id)"),
    Add("CREATE INDEX @shown_by_job ON @runs (job, shown, id)"),
    RemoveIndex("@runs_by_job", "@runs"),
    Add("CREATE TABLE @timers (run_id BIGINT NOT NULL PRIMARY KEY, job VARCHAR(190) NOT NULL, name_hash VARCHAR(36), \
         due_at BIGINT){options}"),
    Add("CREATE UNIQUE INDEX @timers_by_name ON @timers (name_hash)"),
    Add("CREATE INDEX @timers_by_due ON @timers (job, due_at, run_id)"),
    Add("ALTER TABLE @jobs ADD timer_at BIGINT"),
    Add("ALTER TABLE @jobs ADD timer_count BIGINT NOT NULL DEFAULT 0"),
    Add("CREATE INDEX @jobs_by_timer ON @jobs (timer_at)"),
    Add("CREATE TABLE @polls (run_id BIGINT NOT NULL, call_key VARCHAR(190) NOT NULL, range_no BIGINT NOT NULL, \
         location {text} NOT NULL, state VARCHAR(16) NOT NULL, began_at BIGINT NOT NULL, due BIGINT NOT NULL, \
         heard_at BIGINT NOT NULL, PRIMARY KEY (run_id, call_key)){options}"),
    Add("ALTER TABLE @ranges ADD polled BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD flow BIGINT"),
    Add("CREATE TABLE @flows (id BIGINT NOT NULL PRIMARY KEY, job VARCHAR(190) NOT NULL, state VARCHAR(16) NOT NULL, \
         has_turn BIGINT NOT NULL DEFAULT 0, changed BIGINT NOT NULL DEFAULT 1, sealed BIGINT NOT NULL DEFAULT 0, \
         halt VARCHAR(16), finished_at BIGINT){options}"),
    Add("CREATE INDEX @flows_by_state ON @flows (state, job, id)"),
    Add("CREATE INDEX @flows_by_change ON @flows (changed, id)"),
    Add("CREATE TABLE @flow_runs (flow BIGINT NOT NULL, job VARCHAR(190) NOT NULL, run_id BIGINT NOT NULL, \
         PRIMARY KEY (flow, job)){options}"),
    Add("ALTER TABLE @runs ADD worked BIGINT NOT NULL DEFAULT 0"),
    Add("ALTER TABLE @runs ADD resumed_at BIGINT"),
    Add("CREATE INDEX @shown_by_time ON @runs (shown, scheduled_at)"),
    Add("CREATE TABLE @audit (id {serial}, happened_at BIGINT NOT NULL, actor VARCHAR(190) NOT NULL, \
         action VARCHAR(16) NOT NULL, job VARCHAR(190), run_id BIGINT, detail {text} NOT NULL){options}"),
    Add("CREATE INDEX @audit_by_job ON @audit (job, id)"),
    Add("CREATE INDEX @audit_by_run ON @audit (run_id, id)"),
    Add("CREATE INDEX @audit_by_time ON @audit (happened_at)"),
    Add("CREATE TABLE @logs (run_id BIGINT NOT NULL, line_no BIGINT NOT NULL, line {text} NOT NULL, \
         PRIMARY KEY (run_id, line_no)){options}"),
    Add("CREATE TABLE @log_sizes (run_id BIGINT NOT NULL PRIMARY KEY, line_count BIGINT NOT NULL DEFAULT 0, \
         byte_count BIGINT NOT NULL DEFAULT 0, dropped BIGINT NOT NULL DEFAULT 0, dropped_at BIGINT NOT NULL DEFAULT 0){options}"),
    Add(
        "CREATE TABLE @alerts (id {serial}, due BIGINT NOT NULL, made_at BIGINT NOT NULL, tries BIGINT NOT NULL DEFAULT 0, \
         of_run BIGINT, alert {text} NOT NULL){options}",
    ),
    Add("CREATE INDEX @alerts_by_due ON @alerts (due)"),
    Add("CREATE TABLE @deadlines (id {serial}, due BIGINT NOT NULL, job VARCHAR(190) NOT NULL, run_id BIGINT, \
         scheduled_at BIGINT NOT NULL){options}"),
    Add("CREATE INDEX @deadlines_by_due ON @deadlines (due)"),
    Add("ALTER TABLE @lingering ADD is_open BIGINT NOT NULL DEFAULT 1"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_fits_in_mysql_after_the_longest_namespace() {
        let room = 64 - "stride__".len() - 40;
        for step in STEPS {
            let (Add(sql) | Remove(sql) | RemoveIndex(sql, _)) = step else { continue };
            let names = sql.split(|c: char| c != '@' && c != '_' && !c.is_alphanumeric());
            assert!(names.filter_map(|name| name.strip_prefix('@')).all(|name| name.len() <= room), "{sql}");
        }
    }
}
