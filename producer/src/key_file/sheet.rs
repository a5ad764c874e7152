//! Finds the keys in a plain list, or in a table as a spreadsheet saves it.

use std::fmt::Display;
use stride_base::error::suggest;
use stride_base::{Error, list_of};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// With it, each line is one cell.
const NO_SEPARATOR: u8 = 0;
/// How far down a header is looked for.
const MOST_TITLE_LINES: usize = 20;

/// An error, with the number of its line.
type Read<T> = Result<T, (u64, Error)>;

#[derive(Debug, PartialEq)]
pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
}

pub struct Sheet<'a> {
    pub text: &'a str,
    /// The names of the key's columns, and those that `--column` gives in their place.
    pub key: &'a [String],
    pub columns: &'a [String],
    /// Whether some cells could be a key.
    pub fits: &'a dyn Fn(&[String]) -> bool,
}

fn mistake(line: u64, message: impl Display, help: impl Display) -> (u64, Error) {
    (line, Error::usage(message, help))
}

fn is_called(cell: &str, name: &str) -> bool {
    let plain = |text: &str| text.trim().to_lowercase().replace([' ', '-'], "_");
    plain(cell) == plain(name)
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

impl Sheet<'_> {
    fn names(&self) -> &[String] {
        if self.columns.is_empty() { self.key } else { self.columns }
    }

    /// The lines that have anything in them. Spaces around a cell are dropped, unless the cell is quoted.
    fn split(&self, separator: u8) -> impl Iterator<Item = Read<Line>> {
        let mut options = csv::ReaderBuilder::new();
        let mut reader =
            options.has_headers(false).flexible(true).delimiter(separator).from_reader(self.text.as_bytes());
        let (mut record, mut number, mut end) = (csv::StringRecord::new(), 1, 0);
        let breaks =
            |text: &str| text.matches('\n').count() + text.matches('\r').count() - text.matches("\r\n").count();
        let next = move || {
            let has_more = reader.read_record(&mut record).map_err(|error| mistake(number, error, "save it as CSV"));
            // A line ends after both its CR and its LF.
            let read = reader.position().byte() as usize;
            let read = read + usize::from(self.text[..read].ends_with('\r') && self.text[read..].starts_with('\n'));
            let raw = &self.text[std::mem::replace(&mut end, read).min(read)..read];
            let own = number + breaks(&raw[..raw.len() - raw.trim_start_matches(['\r', '\n']).len()]) as u64;
            number += breaks(raw) as u64;
            if raw.matches('"').count() % 2 == 1 && raw.trim().contains(['\r', '\n']) {
                return Some(Err(mistake(
                    own,
                    "a quote is never closed, and would hide the lines after it",
                    "close or double it",
                )));
            }
            let cell = |cell: &str| {
                if cell.trim() != cell && raw.contains(&format!("\"{cell}\"")) { cell } else { cell.trim() }.to_owned()
            };
            has_more
                .map(|has_more| has_more.then(|| Line { number: own, cells: record.iter().map(cell).collect() }))
                .transpose()
        };
        let is_blank = |line: &Line| line.filled() == 0 || (line.number == 1 && line.cells[0].starts_with("sep="));
        std::iter::from_fn(next).filter(move |line| !line.as_ref().is_ok_and(is_blank))
    }

    /// Where the header has the key's columns, if it is the header.
    fn places(&self, header: &Line) -> Read<Option<Vec<usize>>> {
        let mut places = Vec::new();
        for name in self.names() {
            match (0..header.cells.len()).filter(|at| is_called(&header.cells[*at], name)).collect::<Vec<_>>()[..] {
                [] => return Ok(None),
                [only] => places.push(only),
                _ => {
                    return Err(mistake(header.number, format!("two columns are called {name:?}"), "rename one"));
                }
            }
        }
        Ok(Some(places))
    }

    /// The keys under a header, if this separator shows one.
    fn under_header(&self, separator: u8) -> Read<Option<Vec<Line>>> {
        let (mut lines, mut title) = (self.split(separator), Vec::<Line>::new());
        let (header, places) = loop {
            let Some(line) = lines.next().filter(|_| title.len() < MOST_TITLE_LINES).transpose()? else {
                return Ok(None);
            };
            match self.places(&line)? {
                Some(places) => break (line, places),
                None => title.push(line),
            }
        };
        let may_be_key = |line: &&Line| {
            let cells = places.iter().map(|at| line.cells.get(*at).cloned()).collect::<Option<Vec<_>>>();
            line.filled() >= header.filled() && cells.is_some_and(|cells| (self.fits)(&cells))
        };
        if let Some(line) = title.iter().find(may_be_key).filter(|_| self.columns.is_empty()) {
            let message = format!("it may be a key, or a title above the header in line {}", header.number);
            return Err(mistake(line.number, message, "name the header with --column; or put one in the first line"));
        }
        let key = |Line { number, cells }| {
            if cells.iter().skip(header.cells.len()).any(|cell| !cell.is_empty()) {
                return Err(mistake(
                    number,
                    "it has more cells than the header",
                    "put quotes around a value that holds the separator",
                ));
            }
            let filled =
                places.iter().map(|at| cells.get(*at).filter(|cell| !cell.is_empty()).cloned()).collect::<Option<_>>();
            filled.map(|cells| Line { number, cells }).ok_or(mistake(
                number,
                "its key is empty",
                "fill it in, or remove the line",
            ))
        };
        lines.map(|line| key(line?)).collect::<Read<_>>().map(Some)
    }

    fn no_header(&self, first: Option<Line>) -> (u64, Error) {
        let (number, cells) = first.map_or((1, Vec::new()), |line| (line.number, line.cells));
        let message = format!("no header names the column {}", list_of(self.names()));
        let nearest = suggest(&self.names()[0], cells.iter().map(String::as_str));
        mistake(number, message, format!("pass --column NAME: {nearest} If each line is one key, put quotes around it"))
    }

    /// Each key's cells, in the order of the key's columns.
    pub fn lines(&self) -> Read<Vec<Line>> {
        if self.names().len() != self.key.len() {
            return Err(mistake(
                1,
                format!("the job's key is {}", list_of(self.key)),
                "give --column once for each of its columns",
            ));
        }
        let first_lines = |separator| self.split(separator).take(MOST_TITLE_LINES).map_while(Result::ok);
        // The separator is the one that gives the most cells, so that one inside a value is not taken for it.
        let separator = SEPARATORS
            .into_iter()
            .rev()
            .max_by_key(|separator| first_lines(*separator).map(|line| line.cells.len()).sum::<usize>());
        let separator = separator.unwrap_or(b',');
        let is_one_column = first_lines(separator)
            .any(|line| line.cells.len() == 1 && self.places(&line).is_ok_and(|found| found.is_some()));
        for separator in is_one_column.then_some(NO_SEPARATOR).into_iter().chain([separator]).chain(SEPARATORS) {
            if let Some(lines) = self.under_header(separator)? {
                return Ok(lines);
            }
        }
        let is_table =
            first_lines(separator).next().is_some() && first_lines(separator).all(|line| line.cells.len() > 1);
        let has_other_cells = first_lines(separator).any(|line| line.filled() > self.key.len());
        if first_lines(separator).next().is_some() && (!self.columns.is_empty() || (is_table && has_other_cells)) {
            let fullest = first_lines(separator).max_by_key(|line| (line.filled(), std::cmp::Reverse(line.number)));
            return Err(self.no_header(fullest));
        }
        let without_empty_ends = |mut line: Line| {
            line.cells.truncate(line.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
            line
        };
        let lines = self.split(if is_table || self.key.len() > 1 { separator } else { NO_SEPARATOR });
        lines.map(|line| line.map(without_empty_ends).and_then(|line| self.whole(line))).collect()
    }

    fn whole(&self, line: Line) -> Read<Line> {
        if line.cells.len() == self.key.len() {
            return Ok(line);
        }
        let message = format!("it has {} values, and the job's key is {}", line.cells.len(), list_of(self.key));
        Err(mistake(line.number, message, "give one key in each line, or add a header"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each key as `line:cells`, or the error. A key named `id` is an integer.
    fn read(text: &str, key: &str, columns: &[&str]) -> String {
        let (names, columns): (Vec<_>, Vec<_>) =
            (key.split(',').map(Into::into).collect(), columns.iter().map(|name| name.to_string()).collect());
        let fits = |cells: &[String]| key != "id" || cells[0].parse::<i64>().is_ok();
        match (Sheet { text, key: &names, columns: &columns, fits: &fits }).lines() {
            Ok(lines) => lines
                .iter()
                .map(|line| format!("{}:{}", line.number, line.cells.join("|")))
                .collect::<Vec<_>>()
                .join(" "),
            Err((line, error)) => format!("line {line}: {}", error.message),
        }
    }

    #[test]
    fn keys_are_found_however_the_file_was_saved() {
        for (text, key, keys) in [
            ("7\n\n 8 \n", "id", "1:7 3:8"),
            ("7\r\n\r\n\r\n8\r\n9", "id", "1:7 4:8 5:9"),
            ("7\r8\r", "id", "1:7 2:8"),
            ("7,,\n,,\n8,,\n", "id", "1:7 3:8"),
            ("", "id", ""),
            ("ID\n", "id", ""),
            ("Users to erase\n\nId\n7\n", "id", "4:7"),
            ("sep=;\nTo erase, May;\nname;ID\nLee, Ann, Dr;7\n\"two\nlines\";8\nBo;9", "id", "4:7 5:8 7:9"),
            ("name\tUser Id\nAnn\t7\n", "user_id", "2:7"),
            ("name\nLee, Ann\n\" Bo \"\n\"say \"\"hi\"\"\"", "name", "2:Lee, Ann 3: Bo  4:say \"hi\""),
            ("Lee, Ann\nBo\n5\" nail\n", "name", "1:Lee, Ann 2:Bo 3:5\" nail"),
            ("1;a,b\n2;c\n", "shop,code", "1:1|a,b 2:2|c"),
            ("code,note,shop\na,,1\n", "shop,code", "2:1|a"),
        ] {
            assert_eq!(read(text, key, &[]), keys, "{text:?}");
        }
        assert_eq!(read("To erase\nE-Mail\na@example.com", "login", &["e-mail"]), "3:a@example.com");
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused_with_its_line() {
        for (text, key, error) in [
            ("ann\nname\nbo\n", "name", "line 1: it may be a key, or a title"),
            ("user,note\n7,x\n", "id", "line 1: no header names the column id"),
            ("id,ID\n7,8\n", "id", "line 1: two columns"),
            ("name,id\nAnn,7\nBo,\n", "id", "line 3: its key is empty"),
            ("name,id\nAnn,7\nLee,5,8\n", "id", "line 3: it has more cells"),
            ("ann\n\"bo\ncy\ndi\n", "name", "line 2: a quote is never closed"),
            ("1,a\n2\n", "shop,code", "line 2: it has 1 values"),
        ] {
            assert!(read(text, key, &[]).starts_with(error), "{text:?}: {}", read(text, key, &[]));
        }
        assert!(read("7\n8\n", "id", &["user"]).contains("no header names the column user"));
    }
}
