//! Compiles the file's jobs, and checks each against the file's sources and their engines.

use crate::Config;
use stride_base::{Engine, Error, Result};
use stride_model::flow;
use stride_model::job::Job;
use stride_model::spec::{AtKey, Mistake, Spec};

const MAX_NAME_CHARS: usize = 128;

impl Config {
    /// Returns the first mistake of each job that has one.
    pub(crate) fn compile_jobs(&mut self) -> Vec<(String, Mistake)> {
        let (mut jobs, mut mistakes) = (std::mem::take(&mut self.given_jobs), Vec::new());
        let flows = match flow::link(&mut jobs, &self.defaults) {
            Ok(flows) => flows,
            Err(mistake) => return vec![*mistake],
        };
        // A root holds its descendants, and so comes after them.
        let (roots, others): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|(name, _)| flows.contains_key(name));
        for (name, job) in others.into_iter().chain(roots) {
            let members = flows.get(&name).into_iter().flatten();
            let members: Vec<_> = members.filter_map(|member| Some((member, &**self.jobs.get(member)?))).collect();
            let job = if flows.contains_key(&name) { job.leading(&name, &members).at("") } else { Ok(job) };
            match job.and_then(|job| self.compile(&name, job)) {
                Ok(spec) => _ = self.jobs.insert(name, spec.into()),
                Err(mistake) => mistakes.push((name, mistake)),
            }
        }
        self.register_secrets();
        mistakes
    }

    fn only_source(&self) -> Result<&str> {
        match self.sources.keys().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [only] => Ok(only),
            [] => Err(Error::usage("there is no database", "add [sources.NAME] with a `url`")),
            names => Err(Error::usage(
                "there is more than one source",
                format!("add `source`, one of: {}", names.join(", ")),
            )),
        }
    }

    fn compile(&self, name: &str, mut job: Job) -> Result<Spec, Mistake> {
        let length = name.chars().count();
        if name.parse::<i128>().is_ok() || !(1..=MAX_NAME_CHARS).contains(&length) || name.contains(char::is_control) {
            let help = "use 1 to 128 printable characters; a number would be taken for a run's";
            return Err(Mistake("", Error::usage("this cannot name a job", help)));
        }
        job.expand_sources(&self.sources.keys().map(String::as_str).collect::<Vec<_>>()).at("sources")?;
        if job.lacks_source() {
            job.set_source(self.only_source().at("")?);
        }
        let spec = Spec::compile(job)?;
        let watched = spec.limits.pause_when.as_ref().and_then(|condition| condition.source.as_deref());
        for (key, source) in [
            ("source", spec.source.as_deref()),
            ("write", spec.write_source()),
            ("archive", spec.archive_source()),
            ("pause_when", watched),
        ] {
            source.map(|source| self.source(source)).transpose().at(key)?;
        }
        spec.check_new()?;
        self.on_its_engine(&spec, Spec::check_sql)?;
        Ok(spec)
    }

    /// Where a source's engine is unknown, only what is a mistake on all of them fails.
    fn on_its_engine(&self, spec: &Spec, check: fn(&Spec, Engine) -> Result<(), Mistake>) -> Result<(), Mistake> {
        let check_on = |spec: &Spec, engine: Option<Engine>| {
            let engines = engine.map_or(Engine::ALL.to_vec(), |engine| vec![engine]);
            engines.into_iter().rev().map(|engine| check(spec, engine)).reduce(Result::or).unwrap_or(Ok(()))
        };
        let mut checked = vec![self.engine_of(spec.table_source())];
        check_on(spec, checked[0])?;
        for source in spec.own_sources() {
            let engine = self.engine_of(spec.archive_source().filter(|_| spec.work.is_reversal()).or(Some(source)));
            if !checked.contains(&engine) {
                check_on(&spec.on_source(source), engine)?;
                checked.push(engine);
            }
        }
        Ok(())
    }

    /// Checks that a job's SQL is sound and has all its parameters, and so has that of its flow's other jobs.
    pub fn check_complete(&self, name: &str, spec: &Spec) -> Result<()> {
        self.on_its_engine(spec, Spec::check_complete).map_err(|mistake| self.blame(name, mistake))?;
        let given: Vec<_> = spec.params.keys().cloned().collect();
        spec.members().try_for_each(|(name, member)| self.check_complete(name, &member.with_nulls(&given)))
    }

    /// The parameters that only `--param` can give. A trigger passes none.
    pub fn left_to_command_line(&self, spec: &Spec) -> Vec<String> {
        if spec.is_scheduled() {
            return Vec::new();
        }
        let engine = self.engine_of(spec.source.as_deref()).unwrap_or(Engine::Postgres);
        let missing = spec.missing_params(engine).unwrap_or_default();
        let own = missing.into_iter().map(|(_, name)| name).filter(|name| !name.contains('.'));
        own.chain(spec.members().flat_map(|(_, member)| self.left_to_command_line(member))).collect()
    }
}
