//! Reads a scope from a folder's path.

use anyhow::{Result, bail, ensure};
use paxcast_api::{Problem, Scope};
use regex::{Regex, RegexBuilder};

pub struct Pattern {
    regex: Regex,
    cabin: Option<String>,
    /// Whether the last part names a file, as `{class}.ckpt` does.
    pub names_files: bool,
}

impl Pattern {
    /// `cabin` serves where the paths do not name one.
    pub fn new(pattern: &str, cabin: Option<String>) -> Result<Self> {
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        let has = |name: &str| pattern.contains(&format!("{{{name}}}"));
        ensure!(
            has("flight") || has("cabin") || has("class"),
            "the pattern needs {{flight}}, {{cabin}} or {{class}}"
        );
        ensure!(
            !has("class") || has("cabin") || cabin.is_some(),
            "the pattern has {{class}} but no {{cabin}}; add it, or pass --cabin"
        );
        ensure!(
            !has("cabin") || cabin.is_none(),
            "the pattern names the cabin, so --cabin is not needed"
        );
        let parts = pattern.split('/').map(part).collect::<Result<Vec<_>>>()?;
        let regex =
            RegexBuilder::new(&format!("^{}$", parts.join("/"))).case_insensitive(true).build();
        let Ok(regex) = regex else { bail!("the pattern names a part twice") };
        Ok(Self {
            regex,
            cabin,
            names_files: pattern.rsplit('/').next().is_some_and(|last| last.contains('.')),
        })
    }

    /// `None` if the path does not match. A part that the pattern lacks is `*`.
    pub fn scope(&self, path: &str) -> Option<Result<Scope, Problem>> {
        let captures = self.regex.captures(path)?;
        let part = |name| captures.name(name).map(|part| part.as_str());
        let cabin = part("cabin").or(self.cabin.as_deref());
        Some(Scope::from_parts(
            part("flight").unwrap_or("*"),
            cabin.unwrap_or("*"),
            part("class").unwrap_or("*"),
        ))
    }
}

/// One level of the pattern, as a regular expression.
fn part(mut text: &str) -> Result<String> {
    // A flight may contain the separators (`DXB-LHR-Y-M`), so cabin and class may not.
    let separators: String = text.chars().filter(|c| "-_. ".contains(*c)).collect();
    let short = match text.contains("{cabin}{class}") {
        true => "[^/]".into(),
        false => format!("[^/{}]+", regex::escape(&separators)),
    };
    let mut regex = String::new();
    while let Some(next) = text.chars().next() {
        let length = if next == '{' {
            text.find('}').map_or(text.len(), |end| end + 1)
        } else {
            next.len_utf8()
        };
        let token;
        (token, text) = text.split_at(length);
        regex += &match token {
            "{flight}" => "(?<flight>[^/]+)".into(),
            "{cabin}" => format!("(?<cabin>{short})"),
            "{class}" => format!("(?<class>{short})"),
            "*" => "[^/]*".into(),
            _ if next == '{' => {
                bail!("the pattern has {token}; it knows {{flight}}, {{cabin}}, {{class}} and *")
            }
            literal => regex::escape(literal),
        };
    }
    Ok(regex)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_give_scopes() {
        for (pattern, path, expected) in [
            ("{flight}/{cabin}/{class}", "su 0100/y/m", Some("SU100/Y/M")),
            ("{flight}-{cabin}-{class}", "DXB-LHR-Y-M", Some("DXB-LHR/Y/M")),
            ("run_*/Model_{flight}_{cabin}{class}/", "run_7/model_S7100_YM", Some("S7100/Y/M")),
            ("{flight}/{cabin}", "SU100/PREMIUM_ECONOMY", Some("SU100/PREMIUM_ECONOMY/*")),
            ("{flight}/{cabin}/{class}", "SU100/Y", None),
        ] {
            let scope = Pattern::new(pattern, None).unwrap().scope(path);
            assert_eq!(scope.map(|scope| scope.unwrap().to_string()).as_deref(), expected);
        }
    }

    #[test]
    fn patterns_that_cannot_work_are_refused() {
        for pattern in ["models", "{flight}/{class}", "{flight}/{route}", "{flight}/{flight}"] {
            assert!(Pattern::new(pattern, None).is_err(), "{pattern}");
        }
    }
}
