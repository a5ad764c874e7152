//! MySQL's errors as Stride's, without the values of users' rows.

use crate::driver::message::without_values;
use mysql_async::DriverError;
use stride_base::{Error, Kind};

pub(super) fn failure(error: mysql_async::Error) -> Error {
    use mysql_async::Error::{Driver, Io, Server};
    match error {
        Server(error) => refusal(error.code, &error.state, &error.message),
        Driver(DriverError::PacketTooLarge | DriverError::StmtParamsNumberExceedsLimit { .. }) => {
            Kind::TooLarge.error("a statement is too large for the server").help("raise its max_allowed_packet")
        }
        Io(_) | Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Kind::Unreachable.error(causes.last().map(ToString::to_string).unwrap_or_default())
        }
        // Its text would repeat the packet.
        Driver(DriverError::UnexpectedPacket { .. }) => Kind::Unreachable.error("the server's answer makes no sense"),
        other => Kind::Failed.error(other),
    }
}

pub(crate) fn refusal(number: u16, state: &str, message: &str) -> Error {
    if matches!(number, 1792 | 1836) || (number == 1290 && message.replace('_', "-").contains("read-only")) {
        return Kind::Unreachable.error(message).with_code(crate::primary::READ_ONLY);
    }
    let kind = match number {
        1020 => Kind::Serialization,
        1205 | 1213 | 1613 | 1614 | 3572 => Kind::Locked,
        1040 | 1203 | 1226 => Kind::Contention,
        1047 | 1053 | 1152 | 1158..=1161 | 1317 | 1927 | 4031 => Kind::Unreachable,
        1969 | 3024 => Kind::Timeout,
        1050 | 1060 | 1061 | 1062 | 1586 => Kind::Duplicate,
        1054 | 1091 | 1094 | 1146 => Kind::Missing,
        1044 | 1095 | 1142 | 1143 | 1227 => Kind::Denied,
        1153 | 1390 => Kind::TooLarge,
        1118 | 1265 | 1299 | 1300 | 1364 | 1366 | 1411 | 1525 | 1526 | 1644 | 1977 | 3819 | 3854 | 3988 => Kind::Data,
        1399 => Kind::Permanent,
        _ if matches!(state.get(..2), Some("21" | "22" | "23" | "45")) => Kind::Data,
        _ => Kind::Failed,
    };
    let message = match kind {
        _ if number == 1526 => "the table has no partition for a row".into(),
        Kind::Data | Kind::Duplicate => without_values(message),
        _ => message.into(),
    };
    let error = Error { code: Some(number.to_string().into()), ..kind.error(format!("{message} (error {number})")) };
    match number {
        1399 => error.help("the SQL, or a procedure that it calls, commits or runs DDL"),
        4091 => error.help("let the account read the procedure's body, so that Stride can see that it does not commit"),
        _ => error,
    }
}
