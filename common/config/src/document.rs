//! The file as a TOML tree that remembers its lines: prepared for typed reading, and asked where a key stands.

use serde::de::DeserializeOwned;
use stride_base::error::suggest;
use stride_base::{Error, Kind, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Keys whose values are words from a fixed list, and so are read in any letter case.
const WORD_KEYS: [&str; 7] = ["split", "feed", "strategy", "on_failure", "overlap", "misfire", "mode"];

pub(super) struct Document<'a> {
    name: &'a str,
    text: &'a str,
    root: Spanned<DeTable<'a>>,
}

fn table<'a, 'b>(value: &'b mut Spanned<DeValue<'a>>) -> Option<&'b mut DeTable<'a>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}

/// Turns TOML's own dates into text, as every key that takes a time reads text.
fn dates_to_text(value: &mut DeValue<'_>) {
    match value {
        DeValue::Datetime(time) => *value = DeValue::String(time.to_string().into()),
        DeValue::Array(items) => items.iter_mut().for_each(|item| dates_to_text(item.get_mut())),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| dates_to_text(item.get_mut())),
        _ => {}
    }
}

/// Lets settings that are text be written as bare numbers or booleans.
fn scalars_to_text(settings: &mut DeTable<'_>) {
    for (_, value) in settings.iter_mut() {
        let text = match value.get_ref() {
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            _ => continue,
        };
        *value.get_mut() = DeValue::String(text.into());
    }
}

/// Keeps a decimal's digits, which reading it as a float would round.
fn keep_digits(param: &mut Spanned<DeValue<'_>>) {
    let digits = match param.get_ref() {
        DeValue::Float(number) if number.as_str().contains(['e', 'E']) => {
            number.as_str().parse::<f64>().map(|number| number.to_string()).unwrap_or_default()
        }
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Integer(number) if number.radix() == 10 && number.as_str().parse::<i64>().is_err() => {
            number.to_string()
        }
        _ => return,
    };
    let mut decimal = DeTable::new();
    // `inf` and `nan` stay an empty table, which no parameter accepts.
    if digits.ends_with(|c: char| c.is_ascii_digit()) {
        let digits = DeValue::String(digits.trim_start_matches('+').to_owned().into());
        decimal.insert(Spanned::new(param.span(), "decimal".into()), Spanned::new(param.span(), digits));
    }
    *param.get_mut() = DeValue::Table(decimal);
}

fn prepare_job(job: &mut DeTable<'_>) {
    for (key, value) in job.iter_mut() {
        match (key.get_ref().as_ref(), value.get_mut()) {
            (key, DeValue::String(word)) if WORD_KEYS.contains(&key) => *word = word.trim().to_lowercase().into(),
            // In capitals it stands for no zone at all; see `Job::timezone`.
            ("timezone", DeValue::String(name)) if name == "UTC" => *name = "utc".into(),
            ("params", DeValue::Table(params)) => params.iter_mut().for_each(|(_, param)| keep_digits(param)),
            ("env" | "headers", DeValue::Table(settings)) => scalars_to_text(settings),
            ("write" | "before" | "after" | "notify", DeValue::Table(inner)) => prepare_job(inner),
            _ => {}
        }
    }
}

/// Gives `job` every key of `defaults` that it lacks. Parameters are merged one by one.
fn inherit<'a>(job: &mut DeTable<'a>, defaults: &DeTable<'a>) {
    for (key, default) in defaults {
        match (job.get_mut(key.get_ref().as_ref()).map(table), default.get_ref()) {
            (None, _) => drop(job.insert(key.clone(), default.clone())),
            (Some(Some(own)), DeValue::Table(shared)) if key.get_ref() == "params" => inherit(own, shared),
            _ => {}
        }
    }
}

impl<'a> Document<'a> {
    pub fn parse(name: &'a str, text: &'a str) -> Result<Self> {
        let mut document = Self { name, text, root: Spanned::new(0..0, DeTable::new()) };
        document.root = DeTable::parse(text).map_err(|error| document.explain_syntax(&error))?;
        document.prepare()?;
        Ok(document)
    }

    fn prepare(&mut self) -> Result<()> {
        let root = self.root.get_mut();
        root.iter_mut().for_each(|(_, value)| dates_to_text(value.get_mut()));
        let kafka = root.get_mut("kafka").and_then(table);
        kafka.and_then(|kafka| kafka.get_mut("properties")).and_then(table).into_iter().for_each(scalars_to_text);
        root.get_mut("defaults").and_then(table).into_iter().for_each(prepare_job);
        let [defaults, calendars] =
            ["defaults", "calendars"].map(|key| root.get_mut(key).and_then(table).cloned().unwrap_or_default());
        let mut unknown = None;
        for (_, job) in root.get_mut("jobs").and_then(table).into_iter().flatten() {
            let Some(job) = table(job) else { continue };
            prepare_job(job);
            inherit(job, &defaults);
            // A job carries its calendar with it, so that the store needs nothing else to schedule it.
            if let Some(value) = job.get_mut("calendar")
                && let Some(name) = value.get_ref().as_str()
            {
                match calendars.get(name) {
                    Some(calendar) => *value = calendar.clone(),
                    None => unknown = Some((name.to_owned(), value.span().start)),
                }
            }
        }
        root.get_mut("defaults").and_then(table).map(|defaults| defaults.remove("calendar"));
        unknown.map_or(Ok(()), |(name, offset)| {
            let help = suggest(&name, calendars.keys().map(|key| key.get_ref().as_ref()));
            Err(self.at_offset(Error::usage(format!("there is no [calendars.{name}]"), help), offset))
        })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(toml::de::Deserializer::from(self.root.clone())).map_err(|error| self.explain(&error))
    }

    /// Names what text pasted from a web page brings along, and an editor does not show.
    fn explain_syntax(&self, error: &toml::de::Error) -> Error {
        let before = self.text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let line = self.text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
        let help = if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "the line has a no-break or wide space: type a plain one"
        } else if line.contains(['“', '”', '‘', '’']) {
            "the line has curly quotes: type straight ones"
        } else if line.starts_with("```") {
            "remove the Markdown fence"
        } else {
            return self.explain(error);
        };
        self.explain(error).help(help)
    }

    /// Words a TOML error without quoting the file, whose line may hold a password.
    fn explain(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let explained = if let Some(kind) = message.strip_prefix("unknown ").filter(|rest| rest.contains("expected")) {
            let given = quoted.next().unwrap_or_default();
            let kind = if kind.starts_with("field") { "key" } else { "value" };
            Error::usage(format!("unknown {kind} `{given}`"), suggest(given, quoted))
        } else if let Some((given, wanted)) =
            message.strip_prefix("invalid type: ").and_then(|m| m.rsplit_once(", expected "))
        {
            let given = given.split([' ', '`']).next().unwrap_or_default();
            let help = match wanted {
                "a string" => "put it in quotes; a duration needs its unit, as in \"10s\"",
                "a sequence" => "write a list, as in [\"python3\", \"settle.py\"]",
                "a boolean" => "write true or false, without quotes",
                "u32" | "u64" | "i32" | "usize" => "write a whole number, without quotes",
                _ => "write a table: a [section], or { key = value }",
            };
            Error::usage(format!("this key does not take a value of the type {given}"), help)
        } else {
            match message.split_once("; ") {
                Some((message, help)) => Error::usage(message, help),
                None => Kind::Usage.error(message),
            }
        };
        self.at_offset(explained, error.span().map_or(0, |span| span.start))
    }

    fn at_offset(&self, mut error: Error, offset: usize) -> Error {
        error.location = Some(self.location(offset).into());
        error
    }

    fn location(&self, offset: usize) -> String {
        format!("{}:{}", self.name, 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count())
    }

    /// Points `error` at the deepest key of `path` that the file has.
    pub fn locate(&self, error: Error, path: &[&str]) -> Error {
        let mut table = Some(self.root.get_ref());
        let mut offset = 0;
        for step in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*step)) else { break };
            offset = key.span().start;
            table = value.get_ref().as_table();
        }
        self.at_offset(error, offset)
    }
}
