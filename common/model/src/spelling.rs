//! How those keys of a job are read and stored whose type's own spelling will not do.

use serde::{Deserialize, Deserializer};
use stride_base::time::Period;

/// Format 1 stored "UTC" for a job that set no zone. So that means none, and a UTC that was asked for is "utc".
pub(crate) mod given_zone {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use stride_base::time::Zone;

    pub fn serialize<S: Serializer>(zone: &Option<Zone>, to: S) -> Result<S::Ok, S::Error> {
        zone.map(|zone| if zone == Zone::utc() { "utc" } else { zone.name() }).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Zone>, D::Error> {
        let name = Option::<String>::deserialize(from)?.filter(|name| name != "UTC");
        name.map(|name| Zone::parse(&name).map_err(serde::de::Error::custom)).transpose()
    }
}

/// Format 1 stored the default word for a key that was not given. So that means none, and one that was asked for
/// ends in `!`.
pub(crate) mod given_word {
    use serde::de::{DeserializeOwned, IntoDeserializer};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T, S>(word: &Option<T>, to: S) -> Result<S::Ok, S::Error>
    where
        T: Serialize + Default + PartialEq,
        S: Serializer,
    {
        match serde_json::to_value(word).map_err(serde::ser::Error::custom)? {
            serde_json::Value::String(text) if *word == Some(T::default()) => (text + "!").serialize(to),
            other => other.serialize(to),
        }
    }

    pub fn deserialize<'de, T, D>(from: D) -> Result<Option<T>, D::Error>
    where
        T: DeserializeOwned + Default + PartialEq,
        D: Deserializer<'de>,
    {
        let text = String::deserialize(from)?;
        let word = T::deserialize(IntoDeserializer::<D::Error>::into_deserializer(text.trim_end_matches('!')))?;
        Ok(Some(word).filter(|word| *word != T::default() || text.ends_with('!')))
    }
}

pub(crate) fn period_or_zero<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Period>, D::Error> {
    let text = String::deserialize(from)?;
    if ["0", "0s", "0ms", "0m"].contains(&text.trim()) {
        return Ok(Some(Period::from_millis(0)));
    }
    Period::try_from(text).map(Some).map_err(serde::de::Error::custom)
}
