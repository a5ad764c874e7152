//! PostgreSQL's errors as Stride's, without the values of users' rows.

use crate::driver::message::without_values;
use stride_base::{Error, Kind, secret};
use tokio_postgres::error::DbError;

pub(super) fn failure(error: tokio_postgres::Error) -> Error {
    if let Some(error) = error.as_db_error() {
        return refusal(error);
    }
    let cause = std::error::Error::source(&error);
    let is_ours =
        cause.is_some_and(|cause| cause.is::<tokio_postgres::types::WrongType>() || cause.is::<std::str::Utf8Error>());
    let kind = if is_ours { Kind::Failed } else { Kind::Unreachable };
    kind.error(cause.map_or_else(|| error.to_string(), ToString::to_string))
}

fn refusal(error: &DbError) -> Error {
    let code = error.code().code();
    if code == "25006" {
        return Kind::Unreachable.error(error.message()).with_code(crate::primary::READ_ONLY);
    }
    let kind = match code {
        "40001" => Kind::Serialization,
        "40P01" | "55P03" => Kind::Locked,
        "53300" => Kind::Contention,
        "57014" => Kind::Timeout,
        "25P03" => Kind::Unreachable,
        "23505" | "42701" | "42P07" | "42710" => Kind::Duplicate,
        "42P01" | "42703" | "3F000" => Kind::Missing,
        "42501" => Kind::Denied,
        // A value too large for its index, or for its page.
        "54000" => Kind::Data,
        _ => match code.get(..2) {
            Some("08" | "57") => Kind::Unreachable,
            Some("21" | "22" | "23" | "44" | "P0") => Kind::Data,
            _ => Kind::Failed,
        },
    };
    let worded = if matches!(kind, Kind::Data | Kind::Duplicate) {
        // The detail repeats the row. Only the names of a key's columns are kept.
        let columns = error.detail().and_then(|detail| Some(detail.strip_prefix("Key ")?.split_once(")=(")?.0));
        let columns = columns.map(|columns| format!(" on {columns})")).unwrap_or_default();
        format!("{}{columns}", without_values(error.message()))
    } else {
        [error.message()].into_iter().chain(error.detail()).collect::<Vec<_>>().join(": ")
    };
    let help =
        error.hint().map(|hint| secret::mask(&if kind == Kind::Data { without_values(hint) } else { hint.into() }));
    Error { help, code: Some(code.into()), ..kind.error(format!("{worded} (SQLSTATE {code})")) }
}
