//! Numbers as people and spreadsheets write them.

use crate::Unreadable;

pub fn parse(text: &[u8], decimal_comma: Option<bool>) -> Result<f64, Unreadable> {
    let text = str::from_utf8(text).map_err(|_| Unreadable::NotNumber)?;
    if (decimal_comma != Some(true) || !text.contains('.'))
        && let Ok(number) = text.parse()
    {
        return Ok(number);
    }
    let (sign, digits) = split_sign(text);
    let comma = match (decimal_comma, shows_decimal_comma(digits.as_bytes())) {
        (Some(comma), _) | (None, Some(comma)) => comma,
        (None, None) if digits.contains(',') => return Err(Unreadable::DecimalMark),
        (None, None) => false,
    };
    let (mark, grouping) = if comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));
    let groups: Vec<_> = whole.split([grouping, ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let grouped_in_threes = groups[1..].iter().all(|group| group.len() == 3);
    let digits_only = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let number = format!("{}.{fraction}", groups.concat()).parse::<f64>().ok();
    let number = number.filter(|_| grouped_in_threes && digits_only && !digits.is_empty());
    number.map(|number| sign * number).ok_or(Unreadable::NotNumber)
}

/// Also knows the typographic minus, a minus after the number, and accountants' brackets.
fn split_sign(text: &str) -> (f64, &str) {
    let negative = (text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    negative.map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |digits| (-1.0, digits.trim()))
}

/// What one number proves about its file's decimal mark. `1,234` and `1.234` prove nothing.
pub fn shows_decimal_comma(text: &[u8]) -> Option<bool> {
    let is_mark = |byte: &u8| b".,".contains(byte);
    let (first, last) = (text.iter().position(is_mark)?, text.iter().rposition(is_mark)?);
    let ends_in_comma = text[last] == b',';
    if first != last {
        return Some(ends_in_comma == (text[first] != text[last]));
    }
    let before = text[..last].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let after = text[last + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let could_group = after == 3 && (1..=3).contains(&before) && text[last - before] != b'0';
    (after > 0 && !could_group).then_some(ends_in_comma)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_read_or_refused() {
        for (text, comma, expected) in [
            ("-1.5e2", None, Ok(-150.0)),
            ("12,5", None, Ok(12.5)),
            ("0,125", None, Ok(0.125)),
            ("1.234,5", None, Ok(1234.5)),
            ("1,234,567", None, Ok(1234567.0)),
            ("1 234,50", None, Ok(1234.5)),
            ("1.234", Some(true), Ok(1234.0)),
            ("1,234", Some(false), Ok(1234.0)),
            ("(2)", None, Ok(-2.0)),
            ("2-", None, Ok(-2.0)),
            ("−2", None, Ok(-2.0)),
            ("1,234", None, Err(Unreadable::DecimalMark)),
            ("12.5", Some(true), Err(Unreadable::NotNumber)),
            ("12,5", Some(false), Err(Unreadable::NotNumber)),
            ("--2", None, Err(Unreadable::NotNumber)),
            ("-", None, Err(Unreadable::NotNumber)),
            ("about 2", None, Err(Unreadable::NotNumber)),
        ] {
            assert_eq!(parse(text.as_bytes(), comma), expected, "{text}");
        }
    }
}
