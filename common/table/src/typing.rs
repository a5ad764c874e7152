//! The types of parameters. PostgreSQL is asked which each text must have, as it would work out for a quoted literal.

use crate::Scope;
use stride_base::{Engine, Error, Result};
use stride_db::{Statement, Tx, Value};
use stride_model::param::Param;
use stride_template::{Segment, Template};

const NO_TYPE_FOUND: &str = "42P18";
const NO_SUCH_OPERATOR: &str = "42883";

/// The position of the parameter for which the server found no type. Only the message tells which it is.
fn untyped_position(error: &Error) -> Option<usize> {
    let number = error.message.split_once('$').filter(|_| error.has_code(NO_TYPE_FOUND))?.1;
    number.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()?.checked_sub(1)
}

impl Scope {
    /// Reads a statement, and types its parameters.
    pub async fn template(&self, tx: &mut Tx, sql: &str) -> Result<Template> {
        self.typed(tx, "", Template::parse(sql, self.engine)?).await
    }

    /// The same for a condition on the job's table.
    pub async fn condition(&self, tx: &mut Tx, sql: &str) -> Result<Template> {
        let before = format!("SELECT 1 FROM {} WHERE ", self.table()?);
        self.typed(tx, &before, Template::parse(sql, self.engine)?).await
    }

    async fn typed(&self, tx: &mut Tx, before: &str, mut template: Template) -> Result<Template> {
        let params = template.params().map(|name| self.param(name)).collect::<Result<Vec<_>>>()?;
        let has_one_type =
            |param: &&Param| matches!(param, Param::Bool(_) | Param::Moment(_) | Param::Edge(_) | Param::Date(_));
        // With a table, asking also finds mistakes in the SQL before rows are blamed for them.
        let is_typed = params.is_empty() || (self.layout.is_none() && params.iter().all(has_one_type));
        if self.engine != Engine::Postgres || is_typed {
            return Ok(template);
        }
        let mut open: Vec<_> = params.iter().map(|param| matches!(param, Param::Text(_) | Param::Null)).collect();
        let mut numbers_are_open = false;
        tx.mark("typing").await?;
        let types = loop {
            let error = match tx.describe(&self.outline(tx, before, &template, &open)?).await {
                Ok(description) => break description.parameters,
                Err(error) => error,
            };
            tx.undo("typing").await.map_err(|_| error.clone())?;
            match untyped_position(&error).and_then(|at| open.get_mut(at)).filter(|is_open| **is_open) {
                // Nothing around it suggests a type, so it is text.
                Some(is_open) => *is_open = false,
                // `code = :n`, where the column is text and --param looked like a number.
                None if error.has_code(NO_SUCH_OPERATOR) && !numbers_are_open => {
                    numbers_are_open = true;
                    let numbers = params.iter().map(|param| matches!(param, Param::Integer(_) | Param::Decimal { .. }));
                    open.iter_mut().zip(numbers).for_each(|(is_open, is_number)| *is_open |= is_number);
                }
                None => return Err(error),
            }
        };
        let casts = template.segments.iter_mut().filter_map(|part| match part {
            Segment::Param { cast, .. } => Some(cast),
            _ => None,
        });
        for ((cast, inferred), is_open) in casts.zip(types).zip(open) {
            *cast = is_open.then_some(inferred);
        }
        Ok(template)
    }

    /// The statement without its bounds, and with one placeholder for each parameter. The `open` ones have no type.
    pub(crate) fn outline(&self, tx: &Tx, before: &str, template: &Template, open: &[bool]) -> Result<Statement> {
        let (mut to, mut open) = (tx.statement(before), open.iter());
        for part in &template.segments {
            match part {
                Segment::Text(text) => _ = to.push(text),
                Segment::Chunk | Segment::Bounds(_) => _ = to.push("(TRUE)"),
                Segment::Param { .. } if open.next() == Some(&true) => _ = to.bind(Value::Null),
                Segment::Param { name, cast } => self.dialect().bind_param(&mut to, self.param(name)?, cast.as_deref()),
            }
        }
        Ok(to)
    }
}
