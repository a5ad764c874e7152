//! What a job's runs share out between them: windows of time, or dates.

use super::mistake::{Checked, require};
use super::{Mistake, Spec};
use crate::flow::Flow;
use crate::job::Job;
use crate::schedule::Schedule;
use stride_base::time::Millis;
use stride_base::{Engine, Error};
use stride_template::{Comparison, PartNames, TableName, Template};

const ONE_FORM: &str = "write it as `at >= :run.since AND at < :run.scheduled_at`";

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Whether it names `:run.since`. Each run then takes the next window, up to its own time.
    pub has_windows: bool,
    /// Whether it or a job of its flow has windows, which end on whole seconds.
    pub is_in_seconds: bool,
    /// How long after a window's end its work starts.
    pub lag: Millis,
    pub names_date: bool,
    /// Whether it, or its root, also fires at most daily, so that a date has one run.
    pub owns_dates: bool,
}

/// What picks a window's rows from one of these tables, or else from the job's own.
pub struct WindowCondition {
    pub sql: String,
    pub operand: String,
    pub tables: Vec<TableName>,
}

impl Job {
    /// Whether its SQL names the parameter, as any engine would read it. A store knows no source's engine.
    pub(super) fn names(&self, param: &str) -> bool {
        let steps = [&self.before, &self.after].into_iter().flatten().flat_map(|step| step.sql.iter());
        let conditions =
            self.filter.iter().chain(&self.verify).chain(self.pause_when.as_ref().map(|condition| &condition.sql));
        let names = |sql: &String, engine| {
            let filled = PartNames::SAMPLES[0].fill(sql, engine).unwrap_or_else(|_| sql.clone());
            Template::parse(&filled, engine).is_ok_and(|template| template.params().any(|name| name == param))
        };
        let all = self.sql.iter().chain(&self.read).chain(steps).chain(conditions).chain(self.tables_query());
        all.filter(|sql| sql.contains(param)).any(|sql| Engine::ALL.into_iter().any(|engine| names(sql, engine)))
    }
}

impl Timing {
    pub(super) fn of(job: &Job, schedule: &Schedule, flow: Option<&Flow>) -> Self {
        let members = || flow.iter().flat_map(|flow| flow.members.values()).map(|spec| spec.timing);
        let (has_windows, names_date) =
            (job.names("run.since"), job.names("run.date") || members().any(|own| own.names_date));
        Self {
            has_windows,
            is_in_seconds: has_windows || members().any(|own| own.has_windows),
            lag: job.lag.map_or(5_000, |lag| lag.millis()),
            names_date,
            owns_dates: names_date
                && job.under.as_ref().map_or_else(|| schedule.is_at_most_daily(), |under| under.is_daily),
        }
    }
}

/// An operand without its table's name, its quotes and its spaces.
fn bare(operand: &str) -> String {
    let is_plain = !operand.contains('(');
    let name = operand.rsplit('.').next().filter(|_| is_plain).unwrap_or(operand);
    name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '"' || c == '`', "")
}

impl Spec {
    /// The first and the last time that a run for `at` stands for.
    pub fn times_owned(&self, at: Millis) -> (Millis, Millis) {
        if self.timing.owns_dates { self.zone().day_of(at) } else { (at, at) }
    }

    /// A timer would do a window or a date that another run does too.
    pub fn check_takes_timers(&self) -> stride_base::Result<()> {
        if self.flow.is_some() {
            return Err(Error::usage("a timer starts one run, and not a flow", "give the root an `at`, or add --only"));
        }
        if !self.timing.has_windows && !self.timing.owns_dates {
            return Ok(());
        }
        let message = "the job does each window or date once, and so takes no timer";
        Err(Error::usage(message, "run one of its times with --scheduled-at, or give timers a job of their own"))
    }

    /// Whether anything in a run could use the parameter. Its code is given them all.
    pub fn can_use(&self, param: &str) -> bool {
        self.codes().next().is_some() || self.job.names(param) || self.members().any(|(_, spec)| spec.can_use(param))
    }

    /// Those that are written plainly. Refuses windows that would overlap, or leave a gap.
    pub fn window_conditions(&self, engine: Engine) -> Checked<Vec<WindowCondition>> {
        if !self.timing.has_windows {
            return Ok(Vec::new());
        }
        let (templates, mut conditions) = (self.templates(engine)?, Vec::new());
        let endless = ":run.since has no :run.scheduled_at as its upper bound, so the next run would do rows again";
        let names = |template: &Template, param| template.params().any(|name| name == param);
        let is_end = |end: &Comparison| end.param == "run.scheduled_at" && ["<", "<="].contains(&&*end.operator);
        let ends: Vec<_> = templates.iter().flat_map(|(_, sql)| sql.comparisons()).filter(is_end).collect();
        for (key, template) in templates.iter().filter(|(_, template)| names(template, "run.since")) {
            require(templates.iter().any(|(_, sql)| names(sql, "run.scheduled_at")), key, endless, ONE_FORM)?;
            let is_start = |start: &Comparison| start.param == "run.since" && [">", ">="].contains(&&*start.operator);
            for start in template.comparisons().into_iter().filter(is_start) {
                let own: Vec<_> = ends.iter().filter(|end| bare(&end.operand) == bare(&start.operand)).collect();
                require(!own.is_empty(), key, endless, ONE_FORM)?;
                // Of the two operators, exactly one must take the edge in.
                let Some(end) = own.iter().find(|end| end.operator.len() != start.operator.len()) else {
                    let fate = if start.operator == ">" { "done by neither" } else { "done by both" };
                    let message = format!("a row at the edge between two windows would be {fate}");
                    return Err(Mistake(key, Error::usage(message, ONE_FORM)));
                };
                let sql = format!("{}\nAND {}", start.text, end.text);
                conditions.push(WindowCondition { sql, operand: start.operand, tables: start.tables });
            }
        }
        Ok(conditions)
    }
}
