//! SQLite's mathematical functions, which its shell has and its bundled library is built without.

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// These leave an integer as it is.
const ROUNDING: [(&str, Unary); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];
const LOGARITHMS: [(&str, Unary); 4] =
    [("ln", f64::ln), ("log", f64::log10), ("log10", f64::log10), ("log2", f64::log2)];
const UNARY: [(&str, Unary); 16] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];
const BINARY: [(&str, Binary); 5] = [
    ("atan2", f64::atan2),
    ("log", |base, x| if base > 1.0 && x > 0.0 { x.ln() / base.ln() } else { f64::NAN }),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

fn integer(call: &Context<'_>) -> Option<i64> {
    match call.get_raw(0) {
        ValueRef::Integer(number) => Some(number),
        other => other.as_str().ok()?.trim().parse().ok(),
    }
}

/// What is no number is NaN here, which SQLite turns into NULL.
fn number(call: &Context<'_>, at: usize) -> f64 {
    match call.get_raw(at) {
        ValueRef::Integer(number) => number as f64,
        ValueRef::Real(number) => number,
        other => other
            .as_str()
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|x: &f64| x.is_finite())
            .unwrap_or(f64::NAN),
    }
}

pub(super) fn add_functions(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    for (name, round) in ROUNDING {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(integer(call).map_or_else(|| Value::Real(round(number(call, 0))), Value::Integer))
        })?;
    }
    for (name, logarithm) in LOGARITHMS {
        let of_positive = move |call: &mut Context<'_>| Ok(Some(number(call, 0)).filter(|x| *x > 0.0).map(logarithm));
        connection.create_scalar_function(name, 1, flags, of_positive)?;
    }
    for (name, function) in UNARY {
        connection.create_scalar_function(name, 1, flags, move |call| Ok(function(number(call, 0))))?;
    }
    for (name, function) in BINARY {
        connection.create_scalar_function(name, 2, flags, move |call| {
            let (x, y) = (number(call, 0), number(call, 1));
            Ok((!x.is_nan() && !y.is_nan()).then(|| function(x, y)))
        })?;
    }
    Ok(())
}
