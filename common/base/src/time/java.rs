//! The zone to write in place of a name that only Java knows. The nearest spelling would often be the wrong zone.

/// Java's three-letter ids, and the offsets that are no whole hours.
const NAMES: [(&str, &str); 31] = [
    ("act", "Australia/Darwin"),
    ("aet", "Australia/Sydney"),
    ("agt", "America/Argentina/Buenos_Aires"),
    ("art", "Africa/Cairo"),
    ("ast", "America/Anchorage"),
    ("bet", "America/Sao_Paulo"),
    ("bst", "Asia/Dhaka"),
    ("cat", "Africa/Harare"),
    ("cnt", "America/St_Johns"),
    ("cst", "America/Chicago"),
    ("ctt", "Asia/Shanghai"),
    ("eat", "Africa/Addis_Ababa"),
    ("ect", "Europe/Paris"),
    ("iet", "America/Indiana/Indianapolis"),
    ("ist", "Asia/Kolkata"),
    ("jst", "Asia/Tokyo"),
    ("mit", "Pacific/Apia"),
    ("net", "Asia/Yerevan"),
    ("nst", "Pacific/Auckland"),
    ("plt", "Asia/Karachi"),
    ("pnt", "America/Phoenix"),
    ("prt", "America/Puerto_Rico"),
    ("pst", "America/Los_Angeles"),
    ("sst", "Pacific/Guadalcanal"),
    ("vst", "Asia/Ho_Chi_Minh"),
    ("+3:30", "Asia/Tehran"),
    ("+4:30", "Asia/Kabul"),
    ("+5:30", "Asia/Kolkata"),
    ("+5:45", "Asia/Kathmandu"),
    ("+6:30", "Asia/Yangon"),
    ("+9:30", "Australia/Darwin"),
];

/// Reads `gmt+8`, `utc-05:00` or `+0530` as its sign, hours and minutes.
fn offset(name: &str) -> Option<(char, u32, u32)> {
    let signed = name.trim_start_matches(['g', 'm', 't', 'u', 'c']);
    let sign = signed.chars().next().filter(|sign| ['+', '-'].contains(sign))?;
    let digits = signed[1..].replace(':', "");
    let number: u32 = digits.parse().ok()?;
    Some(if digits.len() > 2 { (sign, number / 100, number % 100) } else { (sign, number, 0) })
}

/// `name` is in lower case.
pub(super) fn advice(name: &str) -> Option<String> {
    let listed = |name: &str| NAMES.iter().find(|(known, _)| *known == name).map(|(_, zone)| zone);
    let unmatched = || "name a place that has this offset, as in `Europe/Berlin`".into();
    Some(match offset(name) {
        None => format!("Java takes it for `{}`: write that, or the place that you mean", listed(name)?),
        Some((_, 0, 0)) => "write `UTC`".into(),
        Some(('+', hours @ ..=14, 0)) => format!("write `Etc/GMT-{hours}`, whose sign is reversed, or name a place"),
        Some(('-', hours @ ..=12, 0)) => format!("write `Etc/GMT+{hours}`, whose sign is reversed, or name a place"),
        Some((sign, hours, minutes)) => {
            listed(&format!("{sign}{hours}:{minutes}")).map_or_else(unmatched, |zone| format!("write `{zone}`"))
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::time::Zone;

    #[test]
    fn a_name_of_javas_is_refused_with_the_zone_that_has_its_offset() {
        for (name, seconds) in
            [("GMT+8", 28_800), ("GMT+08:00", 28_800), ("UTC-5", -18_000), ("GMT+0530", 19_800), ("CTT", 28_800)]
        {
            let help = Zone::parse(name).unwrap_err().help.unwrap();
            let advised = Zone::parse(help.split('`').nth(1).unwrap()).unwrap();
            assert_eq!(advised.offset(1_800_000_000_000), seconds, "{name}");
        }
    }
}
